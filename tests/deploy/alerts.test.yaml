# For `promtool test rules`. Each case lists all that fires after 25 minutes.
rule_files: [../../helm/files/alerts.yaml]
tests:
  - name: a healthy fleet, with one gateway down, some bad requests and a moment without Redis
    interval: 1m
    input_series:
      - {series: 'up{job="groundplan", instance="a"}', values: 1x30}
      - {series: 'up{job="groundplan", instance="b"}', values: 0x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/v1/plan", status="200"}', values: 0+1000x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/v1/plan", status="422"}', values: 0+500x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/v1/plan", status="500"}', values: 0+1x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/v1/plan", status="503"}', values: 0+1x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/v1/plan", status="429"}', values: 0+10x30}
      - {series: 'groundplan_request_seconds_bucket{job="groundplan", route="/v1/plan", le="30.0"}', values: 0+99x30}
      - {series: 'groundplan_request_seconds_bucket{job="groundplan", route="/v1/plan", le="60.0"}', values: 0+100x30}
      - {series: 'groundplan_request_seconds_bucket{job="groundplan", route="/v1/plan", le="+Inf"}', values: 0+100x30}
      - {series: 'groundplan_model_calls_total{job="groundplan", model="m", outcome="ok"}', values: 0+60x30}
      - {series: 'groundplan_model_calls_total{job="groundplan", model="m", outcome="cut_off"}', values: 0+30x30}
      - {series: 'groundplan_model_calls_total{job="groundplan", model="m", outcome="down"}', values: 0+10x30}
      - {series: 'groundplan_redis_errors_total{job="groundplan"}', values: 0x22 5x8}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: []
  - name: every gateway down
    interval: 1m
    input_series:
      - {series: 'up{job="groundplan", instance="a"}', values: 0x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GroundplanDown"}', value: 1}]
  - name: no gateway at all
    interval: 1m
    input_series:
      - {series: 'up{job="another"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GroundplanDown"}', value: 1}]
  - name: failures among many probes
    interval: 1m
    input_series:
      - {series: 'up{job="groundplan", instance="a"}', values: 1x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/v1/plan", status="200"}', values: 0+97x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/v1/plan", status="504"}', values: 0+3x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/healthz", status="200"}', values: 0+9000x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GroundplanErrors"}', value: 1}]
  - name: overload
    interval: 1m
    input_series:
      - {series: 'up{job="groundplan", instance="a"}', values: 1x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/v1/plan", status="200"}', values: 0+90x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/v1/plan", status="503"}', values: 0+10x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GroundplanShedding"}', value: 1}]
  - name: a looping robot
    interval: 1m
    input_series:
      - {series: 'up{job="groundplan", instance="a"}', values: 1x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/v1/plan", status="200"}', values: 0+90x30}
      - {series: 'groundplan_requests_total{job="groundplan", route="/v1/plan", status="429"}', values: 0+10x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GroundplanRateLimited"}', value: 1}]
  - name: slow plans
    interval: 1m
    input_series:
      - {series: 'up{job="groundplan", instance="a"}', values: 1x30}
      - {series: 'groundplan_request_seconds_bucket{job="groundplan", route="/v1/plan", le="30.0"}', values: 0+80x30}
      - {series: 'groundplan_request_seconds_bucket{job="groundplan", route="/v1/plan", le="60.0"}', values: 0+100x30}
      - {series: 'groundplan_request_seconds_bucket{job="groundplan", route="/v1/plan", le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GroundplanSlow"}', value: 1}]
  - name: a model that is down
    interval: 1m
    input_series:
      - {series: 'up{job="groundplan", instance="a"}', values: 1x30}
      - {series: 'groundplan_model_calls_total{job="groundplan", model="m", outcome="ok"}', values: 0+5x30}
      - {series: 'groundplan_model_calls_total{job="groundplan", model="m", outcome="circuit_open"}', values: 0+5x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GroundplanModelFailing"}', value: 1}]
  - name: a model that never started, with no traffic
    interval: 1m
    input_series:
      - {series: 'up{job="groundplan", instance="a"}', values: 1x30}
      - {series: 'groundplan_model_up{job="groundplan", model="m"}', values: 0x30}
      - {series: 'groundplan_model_up{job="groundplan", model="running"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GroundplanModelDown"}', value: 1}]
  - name: a model whose answers are all truncated
    interval: 1m
    input_series:
      - {series: 'up{job="groundplan", instance="a"}', values: 1x30}
      - {series: 'groundplan_model_calls_total{job="groundplan", model="m", outcome="cut_off"}', values: 0+5x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GroundplanModelUnusable"}', value: 1}]
  - name: Redis down
    interval: 1m
    input_series:
      - {series: 'up{job="groundplan", instance="a"}', values: 1x30}
      - {series: 'groundplan_redis_errors_total{job="groundplan"}', values: 0+30x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{alertname="GroundplanRedisFailing"}', value: 1}]
