apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "groundplan.metadata" (list . "gateway") | nindent 2 }}
data:
  {{- include "groundplan.settings" . | nindent 2 }}
