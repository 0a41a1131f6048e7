{{- $models := .Values.models }}
{{- if $models.enabled }}
apiVersion: ray.io/v1
kind: RayService
metadata:
  {{- include "groundplan.metadata" (list . "models") | nindent 2 }}
spec:
  upgradeStrategy: {type: {{ $models.upgradeStrategy }}}
  serveConfigV2: |
    {{- include "groundplan.serveConfig" . | nindent 4 }}
  rayClusterConfig:
    rayVersion: {{ quote $models.rayVersion }}
    # KubeRay makes the token. Without one, whoever reaches the head can run code on the cluster.
    authOptions: {mode: token}
    enableInTreeAutoscaling: {{ $models.autoscaling.enabled }}
    {{- if $models.autoscaling.enabled }}
    autoscalerOptions:
      idleTimeoutSeconds: {{ $models.autoscaling.idleTimeoutSeconds }}
      securityContext:
        {{- include "groundplan.unprivileged" . | nindent 8 }}
      env:
        {{- include "groundplan.rayVariables" . | trim | nindent 8 }}
    {{- end }}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}  # so that no model lands on it
      template:
        metadata:
          labels:
            {{- include "groundplan.selector" (list . "models") | nindent 12 }}
        spec:
          {{- include "groundplan.pod" (list . $models.head) | nindent 10 }}
          # The autoscaler needs it.
          automountServiceAccountToken: {{ $models.autoscaling.enabled }}
          containers:
            - name: ray-head
              {{- include "groundplan.rayContainer" . | nindent 14 }}
              resources:
                {{- toYaml $models.head.resources | nindent 16 }}
    workerGroupSpecs:
      {{- if not (values $models.workerGroups | compact) }}
      {{- fail "models.workerGroups is empty, and the head runs no model" }}
      {{- end }}
      {{- range $name, $group := $models.workerGroups }}
      {{- if $group }}
      {{- if gt (int $group.minReplicas) (int $group.maxReplicas) }}
      {{- fail (printf "models.workerGroups.%s: maxReplicas is below minReplicas" $name) }}
      {{- end }}
      - groupName: {{ quote $name }}
        replicas: {{ $group.minReplicas }}
        minReplicas: {{ $group.minReplicas }}
        maxReplicas: {{ $group.maxReplicas }}
        rayStartParams: {}
        template:
          metadata:
            labels:
              {{- include "groundplan.selector" (list $ "models") | nindent 14 }}
          spec:
            {{- include "groundplan.pod" (list $ $group) | nindent 12 }}
            automountServiceAccountToken: false
            containers:
              - name: ray-worker
                {{- include "groundplan.rayContainer" $ | nindent 16 }}
                resources:
                  {{- toYaml $group.resources | nindent 18 }}
                volumeMounts:
                  - {name: weights, mountPath: /weights}
            volumes:
              - name: weights
                {{- if $.Values.weights.enabled }}
                persistentVolumeClaim:
                  claimName: {{ $.Values.weights.existingClaim | default (printf "%s-weights" (include "groundplan.name" $)) | quote }}
                {{- else }}
                emptyDir: {}
                {{- end }}
      {{- end }}
      {{- end }}
{{- end }}
