# Compose mounts this file, and the chart wraps it in a PrometheusRule with the release's own job.
groups:
  - name: groundplan
    rules:
      # The probes and the scrapes would hide a quiet fleet's failures.
      - record: job_status:groundplan_requests:rate5m
        expr: >-
          sum by (job, status) (rate(groundplan_requests_total{job="groundplan", route!~"/healthz|/readyz|/metrics"}[5m]))
      - record: job_status:groundplan_requests:share5m
        expr: >-
          job_status:groundplan_requests:rate5m{job="groundplan"}
          / on (job) group_left sum by (job) (job_status:groundplan_requests:rate5m{job="groundplan"})

      - alert: GroundplanDown
        expr: max by (job) (up{job="groundplan"}) == 0 or absent(up{job="groundplan"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway answers Prometheus.
          description: Read the gateways' logs. If they run, check the metrics key.

      - alert: GroundplanErrors
        expr: sum by (job) (job_status:groundplan_requests:share5m{job="groundplan", status=~"5..", status!="503"}) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail or time out."
          description: The logs have the cause under each request's id.

      - alert: GroundplanShedding
        expr: sum by (job) (job_status:groundplan_requests:share5m{job="groundplan", status="503"}) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are turned away with 503."
          description: Add gateways, or model replicas if requests are waiting for a model.

      - alert: GroundplanRateLimited
        expr: sum by (job) (job_status:groundplan_requests:share5m{job="groundplan", status="429"}) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests exceed their key's rate limit."
          description: A robot is looping, or too many share one key.

      - alert: GroundplanSlow
        expr: >-
          histogram_quantile(0.95, sum by (job, route, le) (rate(groundplan_request_seconds_bucket{job="groundplan"}[5m]))) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One request in 20 to {{ $labels.route }} takes more than 30 s.
          description: The dashboard shows which stage takes the time.

      - alert: GroundplanModelFailing
        expr: >-
          sum by (job, model) (rate(groundplan_model_calls_total{job="groundplan", outcome!~"ok|cut_off|empty"}[5m]))
          / sum by (job, model) (rate(groundplan_model_calls_total{job="groundplan"}[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.model }} fail."
          description: The route's next proposer answers instead. `groundplan doctor` tries each model.

      # This needs no traffic, so it also fires for a model that never started.
      - alert: GroundplanModelDown
        expr: max by (job, model) (groundplan_model_up{job="groundplan"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The model {{ $labels.model }} is not running.
          description: Its routes, which /readyz lists, use their fallbacks. Read the model's logs, and run `groundplan doctor` on its node.

      - alert: GroundplanModelUnusable
        expr: >-
          sum by (job, model) (rate(groundplan_model_calls_total{job="groundplan", outcome=~"cut_off|empty"}[5m]))
          / sum by (job, model) (rate(groundplan_model_calls_total{job="groundplan"}[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of answers from {{ $labels.model }} are truncated or empty."
          description: Thinking counts towards max_tokens. Raise it, or the server's context length.

      - alert: GroundplanRedisFailing
        expr: sum by (job) (rate(groundplan_redis_errors_total{job="groundplan"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Calls to Redis keep failing.
          description: Episodes get 503s. Other answers go on, without the shared cache and rate limits.
