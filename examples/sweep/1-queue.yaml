# Four GPUs of each model. An urgent job may evict others.
apiVersion: muster.dev/v1alpha1
kind: ResourceFlavor
metadata:
  name: h100
spec:
  nodeLabels:
    nvidia.com/gpu.product: h100
---
apiVersion: muster.dev/v1alpha1
kind: ResourceFlavor
metadata:
  name: a100
spec:
  nodeLabels:
    nvidia.com/gpu.product: a100
---
apiVersion: muster.dev/v1alpha1
kind: ClusterQueue
metadata:
  name: tuning
spec:
  namespaceSelector: {}
  preemption:
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources: [{name: nvidia.com/gpu, nominalQuota: 4}]
        - name: a100
          resources: [{name: nvidia.com/gpu, nominalQuota: 4}]
---
apiVersion: muster.dev/v1alpha1
kind: LocalQueue
metadata:
  name: tuning
spec:
  clusterQueue: tuning
---
apiVersion: muster.dev/v1alpha1
kind: WorkloadPriorityClass
metadata:
  name: urgent
value: 100
