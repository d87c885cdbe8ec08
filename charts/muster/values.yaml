image:
  repository: ""  # Required: where you pushed the image that the Dockerfile builds.
  tag: ""  # By default the chart's appVersion.
  digest: ""  # Takes the place of the tag.
  pullPolicy: IfNotPresent
  pullSecrets: []  # Names of Secrets.

crds:
  install: true  # They are upgraded with the release, and stay when it is uninstalled.

kueueLabels: false  # Read kueue.x-k8s.io/ labels and annotations on jobs as Muster's own. Kueue itself must then go.

operator:
  replicas: 2
  port: 8080  # /metrics, /healthz and /readyz
  leaseDuration: 15s
  bindTimeout: 30s
  fairSharing: false
  usageHalfLife: 24h
  logLevel: info
  extraArgs: []
  extraEnv: []
  extraRules: []  # More rules for the operator's ClusterRole.
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  priorityClassName: system-cluster-critical  # Above every class that can be made, so that no job preempts it.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}

webhooks:
  enabled: true  # With them come the admission policies that keep tenants from skipping the queue.
  port: 9443
  url: ""  # In place of the Service, if the API server cannot reach that.
  gpuResources: ^(nvidia[.]com/(gpu|mig-).*|amd[.]com/gpu|(gpu[.]intel[.]com|deviceclass[.]resource[.]kubernetes[.]io)/.*)$  # What muster.dev/require-queue refuses.
  certManager:
    enabled: false  # Otherwise Muster makes and renews the certificate.
    issuerRef: {}  # By default, a CA of the chart's own.

journal:
  enabled: true
  sizeMiB: 1024
  port: 8082  # Where the replicas copy the journal from each other, unless there is a claim.
  existingClaim: ""  # Keeps the journal even if all Pods go at once. Several replicas need ReadWriteMany.

agent:
  enabled: false  # Applies MemoryPolicies on each node. Its namespace must allow hostPath volumes.
  port: 8081
  stateDir: /var/lib/muster  # On the host: the values to put back.
  systemdDir: /run/systemd  # On the host. Its socket keeps systemd from undoing the values, and gives the rights of root.
  seLinuxOptions: {}  # Where SELinux is enforced, a type that may write there and to cgroups: {type: spc_t}
  logLevel: info
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 96Mi}
  priorityClassName: system-node-critical
  nodeSelector: {}
  tolerations: [{operator: Exists}]
  affinity: {}
  podLabels: {}
  podAnnotations: {}

monitoring:
  labels: {}  # For the ServiceMonitors and the PrometheusRule: what your Prometheus selects by.
  serviceMonitor:
    enabled: false
    interval: 30s
  prometheusRule:
    enabled: false
    without: []  # Names of alerts to leave out.
    runbookUrl: runbook.md  # Where you publish docs/runbook.md.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}  # What Grafana's sidecar selects by.

roles:
  aggregate: true  # Add muster-tenant to Kubernetes' edit and admin roles, and muster-viewer to view.
  approvers: []  # Names of approval checks. Each gets a ClusterRole muster-approver-NAME.
