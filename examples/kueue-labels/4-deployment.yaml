# Eight GPUs of the quota are left, so two of the three replicas run.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
  labels:
    kueue.x-k8s.io/queue-name: research
  annotations:
    example.muster.dev/expect-finally: 2 ready
spec:
  replicas: 3
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits:
              nvidia.com/gpu: 4
