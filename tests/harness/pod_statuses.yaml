# From kubelet 1.34.3 with containerd 1.7: the phase, the container's state and the conditions.
success:
  - Pending
  - Pending, waiting ContainerCreating, ContainersReady False ContainersNotReady, Initialized True, PodReadyToStartContainers False, PodScheduled True, Ready False ContainersNotReady
  - Running, running started ready, ContainersReady True, Initialized True, PodReadyToStartContainers True, PodScheduled True, Ready True
  - Running, terminated Completed 0, ContainersReady False PodCompleted, Initialized True PodCompleted, PodReadyToStartContainers True, PodScheduled True, Ready False PodCompleted
  - Succeeded, terminated Completed 0, ContainersReady False PodCompleted, Initialized True PodCompleted, PodReadyToStartContainers False, PodScheduled True, Ready False PodCompleted
  - Succeeded deleted, terminated Completed 0, ContainersReady False PodCompleted, Initialized True PodCompleted, PodReadyToStartContainers False, PodScheduled True, Ready False PodCompleted
  - gone
stop:
  - Pending
  - Pending, waiting ContainerCreating, ContainersReady False ContainersNotReady, Initialized True, PodReadyToStartContainers False, PodScheduled True, Ready False ContainersNotReady
  - Running, running started ready, ContainersReady True, Initialized True, PodReadyToStartContainers True, PodScheduled True, Ready True
  - Running deleted, running started ready, ContainersReady True, Initialized True, PodReadyToStartContainers True, PodScheduled True, Ready True
  - Failed deleted, terminated Error 143, ContainersReady False PodFailed, Initialized True, PodReadyToStartContainers False, PodScheduled True, Ready False PodFailed
  - gone
oom-kill:
  - Pending
  - Pending, waiting ContainerCreating, ContainersReady False ContainersNotReady, Initialized True, PodReadyToStartContainers False, PodScheduled True, Ready False ContainersNotReady
  - Running, running started ready, ContainersReady True, Initialized True, PodReadyToStartContainers True, PodScheduled True, Ready True
  - Running, terminated OOMKilled 137, ContainersReady False PodFailed, Initialized True, PodReadyToStartContainers True, PodScheduled True, Ready False PodFailed
  - Failed, terminated OOMKilled 137, ContainersReady False PodFailed, Initialized True, PodReadyToStartContainers False, PodScheduled True, Ready False PodFailed
  - Failed deleted, terminated OOMKilled 137, ContainersReady False PodFailed, Initialized True, PodReadyToStartContainers False, PodScheduled True, Ready False PodFailed
  - gone
refusal:
  - Pending
  - Failed UnexpectedAdmissionError
  - Failed UnexpectedAdmissionError deleted
  - gone
