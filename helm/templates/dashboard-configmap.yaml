{{- $dashboard := .Values.monitoring.dashboard }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "groundplan.metadata" (list . "dashboard") | nindent 2 }}
    {{- with $dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  groundplan.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
