# Small models, on a cluster with no GPU.
models:
  profile: cpu
  workerGroups:
    gpu: null
    cpu:
      minReplicas: 1
      maxReplicas: 4
      resources:
        requests: {cpu: "2", memory: 6Gi}
        limits: {cpu: "2", memory: 6Gi}
weights:
  enabled: false
