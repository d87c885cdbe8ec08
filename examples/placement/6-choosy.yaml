# It would rather have h100-0, which is full. It runs where the placeholder was.
apiVersion: batch/v1
kind: Job
metadata:
  name: choosy
  labels:
    muster.dev/queue-name: research
  annotations:
    example.muster.dev/expect: Running
spec:
  suspend: true
  parallelism: 1
  completions: 1
  completionMode: Indexed
  template:
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [h100-0]}]
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits:
              nvidia.com/gpu: 8
