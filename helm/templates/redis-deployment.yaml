{{- $redis := .Values.redis }}
{{- if $redis.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "groundplan.metadata" (list . "redis") | nindent 2 }}
spec:
  replicas: 1
  # Two at once would each hold half of the episodes and scenes.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "groundplan.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "groundplan.selector" (list . "redis") | nindent 8 }}
    spec:
      {{- include "groundplan.pod" (list . $redis) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: {{ printf "%s:%s" $redis.image.repository (required "redis.image.tag is empty" $redis.image.tag) | quote }}
          imagePullPolicy: {{ $redis.image.pullPolicy }}
          command: [redis-server]
          workingDir: /data
          # Episodes cannot be made again, so each write also goes to disk.
          args: [--requirepass, $(REDISCLI_AUTH), --maxmemory, {{ $redis.maxMemory }}, --maxmemory-policy, volatile-lru, --save, "", --appendonly, "yes"]
          env:
            {{- include "groundplan.secretVariable" (list . "REDISCLI_AUTH" "redis-password") | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          volumeMounts:
            - {name: data, mountPath: /data}
          readinessProbe:
            exec: {command: [redis-cli, -e, ping]}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 15
          resources:
            {{- toYaml $redis.resources | nindent 12 }}
          securityContext:
            {{- include "groundplan.unprivileged" . | nindent 12 }}
            readOnlyRootFilesystem: true
      volumes:
        - name: data
          {{- if ($redis.persistence).enabled }}
          persistentVolumeClaim: {claimName: {{ (include "groundplan.metadata" (list . "redis") | fromYaml).name }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
{{- end }}
