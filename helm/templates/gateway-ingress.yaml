{{- $ingress := .Values.ingress }}
{{- if $ingress.enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "groundplan.metadata" (list . "gateway") | nindent 2 }}
  {{- $timeout := add (.Values.gateway.deadlineSeconds | default 300) 30 | toString }}
  {{- $defaults := dict "nginx.ingress.kubernetes.io/proxy-read-timeout" $timeout "nginx.ingress.kubernetes.io/proxy-body-size" "16m" }}
  annotations:
    {{- toYaml (mergeOverwrite $defaults ($ingress.annotations | default dict)) | nindent 4 }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - secretName: {{ quote . }}
      hosts: [{{ required "ingress.tlsSecret needs ingress.host" $ingress.host | quote }}]
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "groundplan.name" . }}-gateway
                port: {name: http}
{{- end }}
