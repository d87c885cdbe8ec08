# An unqueued Pod of low priority takes the last node.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: placeholder
value: -10
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: placeholder
  annotations:
    example.muster.dev/expect: Available
spec:
  selector: {matchLabels: {app: placeholder}}
  template:
    metadata:
      labels: {app: placeholder}
    spec:
      priorityClassName: placeholder
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits:
              nvidia.com/gpu: 8
