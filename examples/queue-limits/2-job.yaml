# This runs although the queue has no quota of CPUs or memory. kubectl prints a warning about its grace period.
# Add `priorityClassName: system-node-critical` to the Pod template, and it is refused.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels:
    muster.dev/queue-name: research
    muster.dev/priority-class: urgent
  annotations:
    example.muster.dev/expect: Running
spec:
  completionMode: Indexed
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1800
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            requests: {cpu: "8", memory: 32Gi}
            limits: {nvidia.com/gpu: 8}
