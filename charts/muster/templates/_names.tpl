{{/* Names are fixed, since a cluster has one Muster. */}}

{{- define "muster.selector" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root, a component and Argo CD's sync wave: -2 for definitions, -1 for access, 0 for what runs,
1 for what needs it to be running. */}}
{{- define "muster.marks" -}}
{{- $root := index . 0 -}}
annotations:
  argocd.argoproj.io/sync-wave: {{ index . 2 | quote }}
labels:
  {{- include "muster.selector" (index . 1) | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "muster.image" -}}
{{- $image := .Values.image -}}
{{- $repository := required "set image.repository to where you pushed Muster's image" $image.repository -}}
{{- $version := ternary (print "@" $image.digest) (print ":" (default .Chart.AppVersion $image.tag)) (not (empty $image.digest)) -}}
image: {{ print $repository $version | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{/* Takes the root, and the values of the operator or the agent. */}}
{{- define "muster.placement" -}}
{{- $part := index . 1 -}}
nodeSelector: {{ merge (deepCopy (default dict $part.nodeSelector)) (dict "kubernetes.io/os" "linux") | toJson }}
{{- range $field := list "priorityClassName" "tolerations" "affinity" }}
{{- with get $part $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with (index . 0).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "muster.webhookHost" -}}
{{- if .Values.webhooks.url }}{{ (urlParse .Values.webhooks.url).hostname }}
{{- else }}muster-webhooks.{{ .Release.Namespace }}.svc
{{- end }}
{{- end }}

{{/* Every kind's plural. A wildcard would also grant `datasets`, which the dataAccess check asks about. */}}
{{- define "muster.kinds" -}}
{{- $plurals := list }}
{{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
{{- if $.Files.Get $path | contains "\nkind: CustomResourceDefinition\n" }}
{{- $plurals = append $plurals (base $path | trimSuffix ".yaml") }}
{{- end }}
{{- end }}
{{- toJson $plurals }}
{{- end }}
