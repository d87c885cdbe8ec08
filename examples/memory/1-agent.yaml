# The node agent, with all that it may do. In the sandbox its Pods are simulated, so no NodeMemory appears.
apiVersion: v1
kind: Namespace
metadata:
  name: muster-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-agent
  namespace: muster-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-agent
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [muster.dev], resources: [memorypolicies], verbs: [list, watch]}
  # crds/node-memory-guard.yaml narrows these writes to the agent's own node.
  - {apiGroups: [muster.dev], resources: [nodememories], verbs: [list, watch, create]}
  - {apiGroups: [muster.dev], resources: [nodememories/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-agent}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-agent
  namespace: muster-system
rules:
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [muster-agent], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-agent
  namespace: muster-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-agent}
subjects:
  - {kind: ServiceAccount, name: muster-agent, namespace: muster-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: muster-agent
  namespace: muster-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: muster-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster-agent}
    spec:
      serviceAccountName: muster-agent
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: example.com/muster  # your build of Muster
          command:
            - muster
            - agent
            - --cgroup-mount=/host/cgroup
            - --daemon-set=muster-system/muster-agent
            - --listen=:8081
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources:
            requests: {cpu: 100m, memory: 96Mi}
          securityContext:
            runAsUser: 0  # root owns the cgroups' files
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup}
            - {name: state, mountPath: /var/lib/muster}
            - {name: systemd, mountPath: /run/systemd, readOnly: true}
      volumes:
        - name: systemd
          hostPath: {path: /run/systemd, type: DirectoryOrCreate}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: state
          hostPath: {path: /var/lib/muster, type: DirectoryOrCreate}
