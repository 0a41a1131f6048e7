{{- if and .Values.networkPolicy.enabled .Values.models.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "groundplan.metadata" (list . "models") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "groundplan.selector" (list . "models") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "groundplan.selector" (list . "models") | nindent 14 }}
    # The models ask for no key.
    - ports: [{port: 8000}]
      from:
        - podSelector:
            matchLabels:
              {{- include "groundplan.selector" (list . "gateway") | nindent 14 }}
    # The operator checks Serve's health, and deploys through the head's API.
    - ports: [{port: 8000}, {port: 8265}]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote .Values.networkPolicy.operatorNamespace }}
          podSelector:
            matchLabels:
              app.kubernetes.io/component: kuberay-operator
{{- end }}
