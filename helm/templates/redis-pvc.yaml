{{- $disk := .Values.redis.persistence | default dict }}
{{- if and .Values.redis.enabled $disk.enabled }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "groundplan.metadata" (list . "redis") | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $disk.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $disk.size }}}
{{- end }}
