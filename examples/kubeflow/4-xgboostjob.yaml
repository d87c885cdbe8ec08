# A master and a worker, which start together.
# It needs Kubeflow's Training Operator, which the sandbox does not have.
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: ranking
  labels:
    muster.dev/queue-name: research
  annotations:
    example.muster.dev/expect-finally: Running
spec:
  runPolicy:
    suspend: true
  xgbReplicaSpecs:
    Master:
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: xgboost
              image: busybox:1.37
              command: [sleep, "600"]
              resources:
                limits:
                  nvidia.com/gpu: 1
    Worker:
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: xgboost
              image: busybox:1.37
              command: [sleep, "600"]
              resources:
                limits:
                  nvidia.com/gpu: 1
