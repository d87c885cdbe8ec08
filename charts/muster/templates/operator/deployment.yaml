{{- $operator := .Values.operator }}
{{- $journal := .Values.journal }}
{{- $webhooks := .Values.webhooks }}
{{- $copiesJournal := and $journal.enabled (not $journal.existingClaim) }}
{{- $journalPort := default 8082 $journal.port }}{{/* --reuse-values leaves out a value that is new. */}}
{{- $mountsCertificate := and $webhooks.enabled $webhooks.certManager.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  {{- include "muster.marks" (list . "operator" 0) | nindent 2 }}
spec:
  replicas: {{ $operator.replicas }}
  strategy:
    {{- if and $journal.enabled $journal.existingClaim (eq (int $operator.replicas) 1) }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}  # A ReadWriteOnce volume reaches the new Pod only once the old is gone.
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "muster.selector" "operator" | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "muster.selector" "operator" | fromYaml) (default dict $operator.podLabels) | toJson }}
      {{- with $operator.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: muster
      enableServiceLinks: false
      {{- include "muster.placement" (list . $operator) | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "muster.selector" "operator" | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          {{- include "muster.image" . | nindent 10 }}
          args:
            - operator
            - --listen=:{{ $operator.port }}
            - --lease-duration={{ $operator.leaseDuration }}
            - --bind-timeout={{ $operator.bindTimeout }}
            - --usage-half-life={{ $operator.usageHalfLife }}
            - --log-level={{ $operator.logLevel }}
            {{- if $operator.fairSharing }}
            - --fair-sharing
            {{- end }}
            {{- if .Values.kueueLabels }}
            - --kueue-labels
            {{- end }}
            {{- if $journal.enabled }}
            - --journal=/var/lib/muster/journal
            - --journal-size={{ int $journal.sizeMiB }}Mi
            - --journal-segment-size={{ div $journal.sizeMiB 16 }}Mi
            {{- end }}
            {{- if $copiesJournal }}
            - --journal-listen=[$(POD_IP)]:{{ $journalPort }}
            {{- end }}
            {{- if $webhooks.enabled }}
            - --webhook-listen=:{{ $webhooks.port }}
            {{- end }}
            {{- if $mountsCertificate }}
            - --webhook-cert-dir=/etc/muster/tls
            {{- else if $webhooks.enabled }}
            - --webhook-secret=muster-webhooks
            - --webhook-host={{ include "muster.webhookHost" . }}
            {{- end }}
            {{- range $operator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- if or $journal.enabled $operator.extraEnv }}
          env:
            {{- if $journal.enabled }}
            - {name: MUSTER_JOURNAL, value: /var/lib/muster/journal}
            {{- end }}
            {{- if $copiesJournal }}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- end }}
            {{- range $operator.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $operator.port }}}
            {{- if $copiesJournal }}
            - {name: journal, containerPort: {{ $journalPort }}}
            {{- end }}
            {{- if $webhooks.enabled }}
            - {name: webhooks, containerPort: {{ $webhooks.port }}}
          lifecycle:
            preStop:
              sleep: {seconds: 3}  # Go on answering until the Service has dropped this Pod.
            {{- end }}
          # Filling the caches of a large cluster keeps the process busy, so the probes are patient.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 450
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $operator.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $journal.enabled }}
            - {name: journal, mountPath: /var/lib/muster}
            {{- end }}
            {{- if $mountsCertificate }}
            - {name: tls, mountPath: /etc/muster/tls, readOnly: true}
            {{- end }}
      volumes:
        {{- if $mountsCertificate }}
        - name: tls
          secret: {secretName: muster-webhooks-issued}
        {{- end }}
        - name: tmp
          emptyDir: {sizeLimit: 16Mi}
        {{- if and $journal.enabled $journal.existingClaim }}
        - name: journal
          persistentVolumeClaim: {claimName: {{ quote $journal.existingClaim }}}
        {{- else if $journal.enabled }}
        - name: journal
          emptyDir: {sizeLimit: {{ mul $journal.sizeMiB 3 }}Mi}  # The kubelet evicts a Pod that passes this. A diverged copy may double the size.
        {{- end }}
