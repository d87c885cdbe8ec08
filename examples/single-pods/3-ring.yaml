# Two Pods that name a group and its size. Neither starts without the other.
apiVersion: v1
kind: Pod
metadata:
  name: ring-0
  labels:
    muster.dev/queue-name: research
    muster.dev/pod-group-name: ring
  annotations:
    muster.dev/pod-group-total-count: "2"
    example.muster.dev/expect-finally: Running
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "600"]
      resources:
        limits:
          nvidia.com/gpu: 8
---
apiVersion: v1
kind: Pod
metadata:
  name: ring-1
  labels:
    muster.dev/queue-name: research
    muster.dev/pod-group-name: ring
  annotations:
    muster.dev/pod-group-total-count: "2"
    example.muster.dev/expect-finally: Running
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "600"]
      resources:
        limits:
          nvidia.com/gpu: 8
