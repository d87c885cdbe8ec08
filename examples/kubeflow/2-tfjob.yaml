# A chief, a parameter server and two workers start together. Workers that are added later come one by one.
# It needs Kubeflow's Training Operator, which the sandbox does not have.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: embeddings
  labels:
    muster.dev/queue-name: research
  annotations:
    example.muster.dev/expect-finally: Running
spec:
  runPolicy:
    suspend: true
  enableDynamicWorker: true
  tfReplicaSpecs:
    Chief:
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: tensorflow
              image: busybox:1.37
              command: [sleep, "600"]
              resources:
                limits:
                  nvidia.com/gpu: 1
    PS:
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: tensorflow
              image: busybox:1.37
              command: [sleep, "600"]
    Worker:
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: tensorflow
              image: busybox:1.37
              command: [sleep, "600"]
              resources:
                limits:
                  nvidia.com/gpu: 1
