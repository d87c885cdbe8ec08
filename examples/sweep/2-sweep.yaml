# Forty trials, eight at a time. Neither flavor has quota for eight, so it runs on both.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  labels:
    muster.dev/queue-name: tuning
  annotations:
    example.muster.dev/expect: Running
    example.muster.dev/expect-finally: Admitted
spec:
  completionMode: Indexed
  completions: 40
  parallelism: 8
  backoffLimitPerIndex: 1
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trial
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits:
              nvidia.com/gpu: 1
