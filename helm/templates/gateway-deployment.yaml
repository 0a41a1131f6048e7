{{- $gateway := .Values.gateway }}
{{- $name := include "groundplan.name" . }}
{{- $memory := include "groundplan.memoryClaim" . }}
{{- $selector := include "groundplan.selector" (list . "gateway") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "groundplan.metadata" (list . "gateway") | nindent 2 }}
spec:
  {{- if not $gateway.autoscaling.enabled }}
  replicas: {{ $gateway.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
      annotations:
        checksum/settings: {{ print (include "groundplan.settings" .) .Values.config | sha256sum | quote }}
        {{- with $gateway.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "groundplan.pod" (list . $gateway) | nindent 6 }}
      automountServiceAccountToken: false
      # The pause before SIGTERM, the longest request, and time to exit.
      terminationGracePeriodSeconds: {{ add 5 ($gateway.deadlineSeconds | default 300) 10 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
      containers:
        - name: gateway
          {{- include "groundplan.image" (list . $gateway.image .Chart.AppVersion) | nindent 10 }}
          command: [groundplan, serve]
          ports:
            - {name: http, containerPort: 8000}
          envFrom:
            - configMapRef: {name: {{ $name }}-gateway}
          env:
            {{- if .Values.monitoring.serviceMonitor.enabled }}
            {{- include "groundplan.secretVariable" (list . "CLIENT_KEYS" "api-keys") | nindent 12 }}
            {{- include "groundplan.secretVariable" (list . "METRICS_KEY" "metrics-key") | nindent 12 }}
            - name: GROUNDPLAN_API_KEYS
              value: $(CLIENT_KEYS),$(METRICS_KEY)
            {{- else }}
            {{- include "groundplan.secretVariable" (list . "GROUNDPLAN_API_KEYS" "api-keys") | nindent 12 }}
            {{- end }}
            {{- if .Values.redis.enabled }}
            {{- include "groundplan.secretVariable" (list . "REDIS_PASSWORD" "redis-password") | nindent 12 }}
            - name: GROUNDPLAN_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@{{ $name }}-redis:6379/0
            {{- else }}
            {{- include "groundplan.secretVariable" (list . "GROUNDPLAN_REDIS_URL" "redis-url") | nindent 12 }}
            {{- end }}
            {{- with $gateway.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, since restarting a busy gateway only adds to the others' load.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          lifecycle:
            # Requests still arrive until every node has dropped the pod from the Service.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            {{- toYaml $gateway.resources | nindent 12 }}
          securityContext:
            {{- include "groundplan.unprivileged" . | nindent 12 }}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.config }}
            - {name: config, mountPath: /config, readOnly: true}
            {{- end }}
            {{- if $memory }}
            - {name: memory, mountPath: /data}
            {{- end }}
            {{- with $gateway.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
        {{- if .Values.config }}
        - name: config
          configMap: {name: {{ $name }}-config}
        {{- end }}
        {{- if $memory }}
        - name: memory
          persistentVolumeClaim: {claimName: {{ quote $memory }}}
        {{- end }}
        {{- with $gateway.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
