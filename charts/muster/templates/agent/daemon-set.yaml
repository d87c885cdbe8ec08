{{- $agent := .Values.agent }}
{{- $systemdDir := dig "systemdDir" "/run/systemd" $agent }}{{/* --reuse-values leaves out a value that is new. */}}
{{- if $agent.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: muster-agent
  namespace: {{ .Release.Namespace }}
  {{- include "muster.marks" (list . "agent" 0) | nindent 2 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}  # The kernel keeps the values while an agent restarts.
  selector:
    matchLabels:
      {{- include "muster.selector" "agent" | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "muster.selector" "agent" | fromYaml) (default dict $agent.podLabels) | toJson }}
      {{- with $agent.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: muster-agent
      enableServiceLinks: false
      {{- include "muster.placement" (list . $agent) | nindent 6 }}
      containers:
        - name: agent
          {{- include "muster.image" . | nindent 10 }}
          args:
            - agent
            - --listen=:{{ $agent.port }}
            - --cgroup-mount=/host/cgroup
            - --state-dir=/var/lib/muster
            - --systemd-socket=/host/systemd/private
            - --daemon-set={{ .Release.Namespace }}/muster-agent
            - --log-level={{ $agent.logLevel }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: {{ $agent.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 450
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson $agent.resources }}
          securityContext:
            runAsUser: 0  # The cgroups' files are root's. Owning them is enough, so no capability is needed.
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            {{- with $agent.seLinuxOptions }}
            seLinuxOptions: {{ toJson . }}
            {{- end }}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup}
            - {name: state, mountPath: /var/lib/muster}
            {{- if $systemdDir }}
            - {name: systemd, mountPath: /host/systemd, readOnly: true}
            {{- end }}
      volumes:
        {{- with $systemdDir }}
        - name: systemd  # The folder, since systemd makes the socket anew when it is upgraded.
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: state
          hostPath: {path: {{ quote $agent.stateDir }}, type: DirectoryOrCreate}
{{- end }}
