# A queue with room for 32 GPUs, on nodes that are in racks.
apiVersion: muster.dev/v1alpha1
kind: Topology
metadata:
  name: hall
spec:
  levels:
    - nodeLabel: sandbox.muster.dev/rack
    - nodeLabel: kubernetes.io/hostname
---
apiVersion: muster.dev/v1alpha1
kind: ResourceFlavor
metadata:
  name: h100
spec:
  topologyName: hall
  nodeLabels:
    nvidia.com/gpu.product: h100
---
apiVersion: muster.dev/v1alpha1
kind: ClusterQueue
metadata:
  name: research
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources: [{name: nvidia.com/gpu, nominalQuota: 32}]
---
apiVersion: muster.dev/v1alpha1
kind: LocalQueue
metadata:
  name: research
spec:
  clusterQueue: research
