{{- if .Values.redis.enabled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "groundplan.metadata" (list . "redis") | nindent 2 }}
spec:
  type: ClusterIP
  selector:
    {{- include "groundplan.selector" (list . "redis") | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
