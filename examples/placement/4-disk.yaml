# The Job starts on this disk's node.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: nvme
  annotations:
    example.muster.dev/expect: Bound
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 2Ti}
  local: {path: /mnt/nvme}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [h100-5]}]
