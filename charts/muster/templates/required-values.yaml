{{- /* Helm drops a value that is set to null, default and all, before the schema sees it. These have no empty form. */}}
{{- $required := dict
  "operator" (list "port" "leaseDuration" "bindTimeout" "usageHalfLife" "logLevel")
  "webhooks" (list "port" "gpuResources")
  "journal" (list "sizeMiB")
  "agent" (list "port" "stateDir" "logLevel")
}}
{{- range $part, $names := $required }}
{{- $values := index $.Values $part }}
{{- if or $values.enabled (eq $part "operator") }}
{{- range $names }}
{{- $_ := required (printf "%s.%s cannot be null: leave it out for its default" $part .) (index $values .) }}
{{- end }}
{{- end }}
{{- end }}
