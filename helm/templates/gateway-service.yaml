{{- $service := .Values.gateway.service -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "groundplan.metadata" (list . "gateway") | nindent 2 }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  selector:
    {{- include "groundplan.selector" (list . "gateway") | nindent 4 }}
  ports:
    - {name: http, port: {{ $service.port }}, targetPort: http}
