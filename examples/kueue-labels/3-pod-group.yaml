# A group of two Pods, labelled as SkyPilot labels a cluster. They start together.
apiVersion: v1
kind: Pod
metadata:
  name: sky-head
  labels:
    kueue.x-k8s.io/queue-name: research
    kueue.x-k8s.io/pod-group-name: sky
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
    example.muster.dev/expect: Running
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
  name: sky-worker
  labels:
    kueue.x-k8s.io/queue-name: research
    kueue.x-k8s.io/pod-group-name: sky
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
    example.muster.dev/expect: Running
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "600"]
      resources:
        limits:
          nvidia.com/gpu: 8
