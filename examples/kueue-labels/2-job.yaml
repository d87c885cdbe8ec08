# The webhook adds Muster's label and suspends the Job. Muster then starts it.
apiVersion: batch/v1
kind: Job
metadata:
  name: align
  labels:
    kueue.x-k8s.io/queue-name: research
    kueue.x-k8s.io/max-exec-time-seconds: "3600"
  annotations:
    example.muster.dev/expect: Running on h100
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
              nvidia.com/gpu: 8
