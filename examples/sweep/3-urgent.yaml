# It needs one GPU, so one trial is stopped. The other seven run on.
apiVersion: batch/v1
kind: Job
metadata:
  name: urgent
  labels:
    muster.dev/queue-name: tuning
    muster.dev/priority-class: urgent
  annotations:
    example.muster.dev/expect: Running
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits:
              nvidia.com/gpu: 1
