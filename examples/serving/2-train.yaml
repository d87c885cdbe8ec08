# Training takes 24 of the 32 GPUs. It is preempted when the model server comes, and resumes when that scales down:
#   kubectl scale deployment/chat --replicas=1
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    muster.dev/queue-name: research
  annotations:
    example.muster.dev/expect: Running
    example.muster.dev/expect-finally: Preempted
spec:
  parallelism: 3
  completions: 3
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
