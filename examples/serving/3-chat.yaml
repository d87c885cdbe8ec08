# A model server of higher priority. Each replica is admitted alone: the first fits, and the second preempts `train`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
  labels:
    muster.dev/queue-name: research
    muster.dev/priority-class: serving
  annotations:
    example.muster.dev/expect-finally: 2 ready
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1} # a rollout then needs no spare quota
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      containers:
        - name: server
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 8
