# See docs/how-to/deploy.md. values.schema.json refuses any other key.

# The Secret that you create. The chart holds no key and makes none.
#   api-keys        the robots' bearer keys, comma-separated
#   redis-password  for the bundled Redis; letters and digits, since it goes into a URL
#   redis-url       in its place, if redis.enabled is false
#   metrics-key     Prometheus's bearer key, if monitoring.serviceMonitor is enabled
#   hf-token        optional, for private weights
existingSecret: groundplan-keys

# Where you pushed the two images, such as registry.example.com/robots.
imageRegistry: ""
imagePullSecrets: []

# The text of a config file: `--set-file config=serve.yaml`.
config: ""

# For every pod.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

gateway:
  image:
    repository: groundplan-gateway
    tag: ""  # the chart's appVersion
    pullPolicy: IfNotPresent
  replicas: 2  # if autoscaling is off
  workers: 1
  deadlineSeconds: 0  # 0: the gateway's default, which is 60, or 300 with a remote model
  rateLimit: ""  # for each key: 100/second, or "off". Empty: the gateway's default.
  maxInFlight: 0  # 0: the gateway's default
  otlpEndpoint: ""  # where to send traces
  # Your PersistentVolumeClaim for the memory bank. SQLite needs file locks, so keep the gateways on one node.
  memoryClaim: ""
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  service:
    type: ClusterIP
    port: 8000
    annotations: {}
  autoscaling:
    enabled: true
    minReplicas: 2
    maxReplicas: 10
    targetCPUUtilizationPercentage: 70
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""  # Keys travel in a header, so name one unless TLS ends before the Ingress.
  # The chart sets ingress-nginx's limits. For another controller, allow bodies of 16 MiB, and set its
  # response timeout above gateway.deadlineSeconds (up to 300 if that is 0).
  annotations: {}

redis:
  enabled: true  # false: the Secret's redis-url names yours
  image:
    repository: redis
    tag: 7.4.7-alpine
    pullPolicy: IfNotPresent
  maxMemory: 512mb
  persistence:
    enabled: true  # false: episodes outlast a crash of Redis, but not its pod
    storageClass: ""
    size: 4Gi
  resources:
    requests: {cpu: 100m, memory: 768Mi}
    limits: {memory: 1280Mi}  # Compacting its log may take twice maxMemory.
  nodeSelector: {}
  tolerations: []
  affinity: {}

models:
  enabled: true  # the RayService. Without it or externalUrl, the planner serves alone.
  externalUrl: ""  # with enabled: false, the base URL of a cluster that hosts the profile's models
  profile: gpu
  vision: false  # also the profile's model for camera frames
  # What `groundplan cluster` prints for these two and `config`. Needed if `config` hosts models of its own.
  serveConfig: ""
  # By hosted model, how far Serve may scale it: {qwen3-32b: {min: 1, max: 3}}.
  replicas: {}
  image:
    repository: groundplan-models
    tag: ""  # the chart's appVersion, then -cpu or -gpu
    pullPolicy: IfNotPresent
  rayVersion: 2.61.0  # the image's
  upgradeStrategy: NewCluster  # It needs a second set of GPUs while it lasts. Or None.
  extraEnv: []
  autoscaling:
    enabled: true  # Ray adds workers for replicas that have no room.
    idleTimeoutSeconds: 300
  head:
    resources:
      requests: {cpu: "1", memory: 4Gi}
      limits: {memory: 4Gi}
    nodeSelector: {}
    tolerations: []
    affinity: {}
  # By name. Set one to null to drop it.
  workerGroups:
    # The gpu profile fills two GPUs of 80 GB. Select such nodes.
    gpu:
      minReplicas: 2
      maxReplicas: 4
      resources:
        requests: {cpu: "8", memory: 64Gi, nvidia.com/gpu: 1}
        limits: {cpu: "8", memory: 64Gi, nvidia.com/gpu: 1}
      nodeSelector: {}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      affinity: {}

# Mounted at /weights in every worker. If it is off, each new worker downloads its weights again.
weights:
  enabled: true
  existingClaim: ""
  storageClass: ""
  accessMode: ReadWriteMany  # ReadWriteOnce serves if all workers share a node.
  size: 200Gi

networkPolicy:
  enabled: true
  gatewayFrom: []  # The peers that may reach the gateway, Prometheus among them. Empty: anyone with a key.
  operatorNamespace: ray-system  # where KubeRay's operator runs

# The first two need the Prometheus Operator, the third Grafana's dashboard sidecar.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 15s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
