{{- /* GKE refuses a Pod of a system priority class in a namespace where no quota names that class. This limits nothing. */}}
{{- $classes := list }}
{{- range compact (list .Values.operator.priorityClassName (and .Values.agent.enabled .Values.agent.priorityClassName)) }}
{{- if hasPrefix "system-" . }}{{ $classes = append $classes . }}{{ end }}
{{- end }}
{{- if $classes }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: muster-critical-pods
  namespace: {{ .Release.Namespace }}
  {{- include "muster.marks" (list . "quota" -1) | nindent 2 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: {{ uniq $classes | toJson }}}
{{- end }}
