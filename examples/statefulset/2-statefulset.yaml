# Three shards of one model. The first starts only once all three have quota and a node.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shards
  labels:
    muster.dev/queue-name: research
  annotations:
    example.muster.dev/expect-finally: 3 ready
spec:
  replicas: 3
  serviceName: shards
  selector:
    matchLabels: {app: shards}
  template:
    metadata:
      labels: {app: shards}
    spec:
      containers:
        - name: server
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            limits:
              nvidia.com/gpu: 8
