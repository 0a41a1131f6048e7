{{- $monitor := .Values.monitoring.serviceMonitor }}
{{- if $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "groundplan.metadata" (list . "gateway") | nindent 2 }}
    {{- with $monitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "groundplan.selector" (list . "gateway") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $monitor.interval }}
      authorization:
        credentials: {name: {{ quote .Values.existingSecret }}, key: metrics-key}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ include "groundplan.job" . | quote }}}
{{- end }}
