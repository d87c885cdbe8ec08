# A queue with room for 64 GPUs. The containers that KubeRay adds ask for CPU and memory, so it covers those too.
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
  resourceGroups:
    - coveredResources: [nvidia.com/gpu, cpu, memory]
      flavors:
        - name: h100
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 64}
            - {name: cpu, nominalQuota: 64}
            - {name: memory, nominalQuota: 256Gi}
---
apiVersion: muster.dev/v1alpha1
kind: LocalQueue
metadata:
  name: research
spec:
  clusterQueue: research
