# It takes the whole quota. Delete one of its Pods, and only that one is replaced.
apiVersion: batch/v1
kind: Job
metadata:
  name: steady
  labels:
    muster.dev/queue-name: research
  annotations:
    muster.dev/on-member-failure: RestartMember # the default
    muster.dev/ready-timeout: 5m # a Pod that has not started by then restarts the gang
    example.muster.dev/expect: Running
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        muster.dev/safe-to-forcefully-delete: "true" # it writes nothing, so a Pod on a silent node may be replaced
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits:
              nvidia.com/gpu: 8
