# It finds no room within its deadline, so it is cancelled and never starts.
apiVersion: batch/v1
kind: Job
metadata:
  name: too-late
  labels:
    muster.dev/queue-name: research
  annotations:
    muster.dev/deadline: 2s
    example.muster.dev/expect: DeadlineExceeded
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
