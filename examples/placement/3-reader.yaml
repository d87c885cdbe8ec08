# The claim can bind only to a disk that exists. There is none yet, so the Job waits and holds nothing.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: scratch
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Ti}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: reader
  labels:
    muster.dev/queue-name: research
  annotations:
    example.muster.dev/expect: WaitingForNodes
    example.muster.dev/expect-finally: Running
spec:
  suspend: true
  parallelism: 1
  completions: 1
  completionMode: Indexed
  template:
    spec:
      volumes: [{name: scratch, persistentVolumeClaim: {claimName: scratch}}]
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits:
              nvidia.com/gpu: 8
