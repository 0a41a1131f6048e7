{{- $weights := .Values.weights }}
{{- if and .Values.models.enabled $weights.enabled (not $weights.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "groundplan.metadata" (list . "weights") | nindent 2 }}
  annotations:
    # It may hold the only copy of a finetuned model.
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ $weights.accessMode }}]
  {{- with $weights.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $weights.size }}}
{{- end }}
