{{- $rules := .Values.monitoring.prometheusRule }}
{{- if $rules.enabled }}
{{- $metadata := include "muster.marks" (list . "monitoring" 0) | fromYaml }}
{{- $groups := (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
{{- $without := default list $rules.without }}
{{- $unknown := $without }}
{{- range $group := $groups }}
{{- $kept := list }}
{{- range $group.rules }}
{{- $unknown = without $unknown .alert }}
{{- $_ := set .annotations "runbook_url" (replace "runbook.md" $rules.runbookUrl .annotations.runbook_url) }}
{{- if not (has .alert $without) }}{{ $kept = append $kept . }}{{ end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
{{- with $unknown }}{{ fail (print "monitoring.prometheusRule.without: there is no alert " (first .)) }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ merge $metadata (dict "name" "muster" "namespace" .Release.Namespace "labels" .Values.monitoring.labels) | toJson }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
