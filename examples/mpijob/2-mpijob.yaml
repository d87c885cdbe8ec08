# A launcher and two workers start together.
# It needs Kubeflow's MPI Operator 0.8 or later, which the sandbox does not have.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: allreduce
  labels:
    muster.dev/queue-name: research
  annotations:
    example.muster.dev/expect-finally: Running
spec:
  runPolicy:
    suspend: true
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: launcher
              image: busybox:1.37
              command: [sleep, "600"]
    Worker:
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: busybox:1.37
              command: [sleep, "600"]
              resources:
                limits:
                  nvidia.com/gpu: 8
