# A head and one small worker start together. Ray's autoscaler adds workers of either group as tasks need them, and
# each starts when the queue has room for it.
# It needs KubeRay, which the sandbox does not have.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: notebooks
  labels:
    muster.dev/queue-name: research
  annotations:
    example.muster.dev/expect-finally: Running
spec:
  suspend: true
  enableInTreeAutoscaling: true
  headGroupSpec:
    template:
      spec:
        containers:
          - name: head
            image: rayproject/ray:2.46.0
  workerGroupSpecs:
    - groupName: small
      replicas: 1
      minReplicas: 1
      maxReplicas: 8
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: rayproject/ray:2.46.0
              resources:
                limits:
                  nvidia.com/gpu: 1
    - groupName: large
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: rayproject/ray:2.46.0
              resources:
                limits:
                  nvidia.com/gpu: 8
