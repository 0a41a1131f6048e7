{{- if .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "groundplan.metadata" (list . "config") | nindent 2 }}
data:
  {{- dict "serve.yaml" (include "groundplan.config" .) | toYaml | nindent 2 }}
{{- end }}
