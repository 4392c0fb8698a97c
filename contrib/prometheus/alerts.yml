# A failing source keeps its last figures, so each alert on a pool also requires its source to be up.
# The thresholds are starting points.
groups:
  - name: qlens
    rules:
      - alert: QlensDown
        expr: up{job="qlens"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot scrape qlens at {{ $labels.instance }}."

      - alert: QlensSourceDown
        expr: qlens_source_up == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "qlens cannot read {{ $labels.source }}; run `qlens doctor`."

      - alert: QlensSourceStale
        expr: qlens_source_age_seconds > 1800 and qlens_source_up == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} was last read {{ $value | humanizeDuration }} ago."

      - alert: QlensSourcePartial
        expr: qlens_source_partial == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "qlens reads only a part of the queue of {{ $labels.source }}; run `qlens doctor`."

      - alert: QlensRateLimitLow
        expr: qlens_source_rate_limit_remaining_requests < 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} has {{ $value }} API requests left."

      - alert: QlensPoolDownWithJobs
        expr: |
          (
            qlens_pool_diagnosis{code="down"}
            or qlens_pool_diagnosis{code="no_runner"} unless on (instance, source, pool) qlens_pool_online_units > 0
          )
          and on (instance, source, pool) qlens_pool_jobs{state=~"waiting|blocked"} > 0
          and on (instance, source) qlens_source_up == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Jobs wait for {{ $labels.pool }} in {{ $labels.source }}, which has nothing in service."

      - alert: QlensPoolIdleWithQueue
        expr: |
          qlens_pool_diagnosis{code="idle_with_queue"}
          and on (instance, source) qlens_source_up == 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }} in {{ $labels.source }} has had free room and waiting jobs for 2 hours."

      - alert: QlensCapacityOffline
        expr: |
          1 - qlens_pool_online_units / qlens_pool_capacity_units > 0.25
          and on (instance, source) qlens_source_up == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.pool }} in {{ $labels.source }} is out of service."

      - alert: QlensLongWait
        expr: |
          qlens_pool_oldest_wait_seconds > 86400
          and on (instance, source) qlens_source_up == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A job has waited {{ $value | humanizeDuration }} for {{ $labels.pool }} in {{ $labels.source }}."
