{{/* The gateway's variables that are no secret. */}}
{{- define "groundplan.settings" -}}
{{- $url := .Values.models.externalUrl }}
{{- if and $url .Values.models.enabled }}
{{- fail "models.externalUrl needs models.enabled=false" }}
{{- else if .Values.models.enabled }}
{{- $url = printf "http://%s-models-serve-svc:8000/v1" (include "groundplan.name" .) }}
{{- else if and (not $url) (include "groundplan.hostsOwnModels" .) }}
{{- fail "config has hosted models, so it needs models.enabled or models.externalUrl" }}
{{- end -}}
GROUNDPLAN_HOST: 0.0.0.0
GROUNDPLAN_PORT: "8000"
GROUNDPLAN_WORKERS: {{ .Values.gateway.workers | quote }}
{{- with .Values.gateway.deadlineSeconds }}
GROUNDPLAN_DEADLINE_S: {{ quote . }}
{{- end }}
{{- if $url }}
GROUNDPLAN_PROFILE: {{ .Values.models.profile }}
GROUNDPLAN_HOSTED_URL: {{ quote $url }}
{{- end }}
{{- if .Values.models.vision }}
{{- if not $url }}
{{- fail "models.vision needs models.enabled or models.externalUrl" }}
{{- end }}
GROUNDPLAN_VISION: "true"
{{- end }}
{{- if .Values.config }}
GROUNDPLAN_CONFIG: /config/serve.yaml
{{- end }}
{{- with .Values.gateway.rateLimit }}
GROUNDPLAN_RATE_LIMIT: {{ quote . }}
{{- end }}
{{- with .Values.gateway.maxInFlight }}
GROUNDPLAN_MAX_IN_FLIGHT: {{ int . | quote }}
{{- end }}
{{- with .Values.gateway.otlpEndpoint }}
OTEL_EXPORTER_OTLP_ENDPOINT: {{ quote . }}
{{- end }}
{{- end }}

{{/* The config file. A byte order mark would be invalid inside a manifest. */}}
{{- define "groundplan.config" -}}
{{- $text := trimPrefix "\ufeff" .Values.config }}
{{- if ne $text (toJson (list $text) | fromJsonArray | first) }}
{{- fail "config is not in UTF-8, which a ConfigMap needs" }}
{{- end }}
{{- with (fromYaml $text).Error }}
{{- fail (printf "config is not the text of a YAML file; pass it with --set-file (%s)" .) }}
{{- end }}
{{- $text }}
{{- end }}

{{/* The claim for /data. Without one, each pod would learn alone, and lose it all with the next upgrade. */}}
{{- define "groundplan.memoryClaim" -}}
{{- $episodes := (include "groundplan.config" . | fromYaml).episodes }}
{{- range $name, $policy := ($episodes).policies }}
{{- if and ($policy).memory (not $.Values.gateway.memoryClaim) (not ($episodes.memory).folder) }}
{{- fail (printf "the policy %s has a memory, so gateway.memoryClaim must name a volume for it" $name) }}
{{- end }}
{{- end }}
{{- with .Values.gateway.memoryClaim }}{{ . }}{{ end }}
{{- end }}
