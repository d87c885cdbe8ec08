# One Pod, queued by its label alone.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  labels:
    muster.dev/queue-name: research
  annotations:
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
