# Every four ranks share a rack, and every two a node.
apiVersion: batch/v1
kind: Job
metadata:
  name: sliced
  labels:
    muster.dev/queue-name: research
  annotations:
    example.muster.dev/expect: Running
spec:
  suspend: true
  parallelism: 8
  completions: 8
  completionMode: Indexed
  template:
    metadata:
      annotations:
        muster.dev/podset-slice-required-topology-constraints: |
          [{"topology": "sandbox.muster.dev/rack", "size": 4}, {"topology": "kubernetes.io/hostname", "size": 2}]
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits:
              nvidia.com/gpu: 4
