# It would run for ten minutes, and fails after two seconds.
apiVersion: batch/v1
kind: Job
metadata:
  name: out-of-time
  labels:
    muster.dev/queue-name: research
    muster.dev/max-exec-time-seconds: "2"
  annotations:
    muster.dev/on-time-limit: Fail # the default; Requeue would run it again, and Hold leave it suspended
    example.muster.dev/expect: MaximumExecutionTimeExceeded
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits:
              nvidia.com/gpu: 8
