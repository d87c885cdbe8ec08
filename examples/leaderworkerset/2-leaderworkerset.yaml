# A model that spans two nodes. Two replicas serve, each within one rack, and the third waits for quota.
# It needs the LeaderWorkerSet controller, which the sandbox does not have.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: llm
  labels:
    muster.dev/queue-name: research
  annotations:
    example.muster.dev/expect-finally: 2 ready
spec:
  replicas: 3
  startupPolicy: LeaderReady
  leaderWorkerTemplate:
    size: 2
    workerTemplate:
      metadata:
        annotations:
          muster.dev/podset-required-topology: sandbox.muster.dev/rack
      spec:
        containers:
          - name: main
            image: busybox:1.37
            command: [sleep, "600"]
            resources:
              limits:
                nvidia.com/gpu: 8
