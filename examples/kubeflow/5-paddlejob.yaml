# Two workers, which start together.
# It needs Kubeflow's Training Operator, which the sandbox does not have.
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata:
  name: ocr
  labels:
    muster.dev/queue-name: research
  annotations:
    example.muster.dev/expect-finally: Running
spec:
  runPolicy:
    suspend: true
  paddleReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: paddle
              image: busybox:1.37
              command: [sleep, "600"]
              resources:
                limits:
                  nvidia.com/gpu: 1
