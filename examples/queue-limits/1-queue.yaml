# A queue that counts only GPUs, and limits what a job may claim for itself.
apiVersion: muster.dev/v1alpha1
kind: ResourceFlavor
metadata:
  name: h100
spec:
  nodeLabels:
    nvidia.com/gpu.product: h100
---
apiVersion: muster.dev/v1alpha1
kind: ClusterQueue
metadata:
  name: research
spec:
  namespaceSelector: {}
  quotaCheckStrategy: IgnoreUndeclared # CPUs and memory need room on a node, but no quota
  maxPriority: 1000 # a job of a higher class is refused
  maxGracePeriod: 10m # a preempted Pod gets no longer than this to stop
  preemption:
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 16}
---
apiVersion: muster.dev/v1alpha1
kind: LocalQueue
metadata:
  name: research
spec:
  clusterQueue: research
---
apiVersion: muster.dev/v1alpha1
kind: WorkloadPriorityClass
metadata:
  name: urgent
value: 1000
