# promtool test rules alerts-test.yml
rule_files:
  - alerts.yml

tests:
  - name: the server and its sources
    interval: 1m
    input_series:
      - {series: 'up{job="qlens",instance="a"}', values: 0x60}
      - {series: 'up{job="other",instance="b"}', values: 0x60}
      - {series: 'qlens_source_up{source="down"}', values: 0x60}
      - {series: 'qlens_source_up{source="blip"}', values: 1x8 0 0 1x50}
      - {series: 'qlens_source_up{source="hung"}', values: 1x60}
      - {series: 'qlens_source_age_seconds{source="down"}', values: 0+60x60}
      - {series: 'qlens_source_age_seconds{source="blip"}', values: 20x60}
      - {series: 'qlens_source_age_seconds{source="hung"}', values: 0+60x60}
      - {series: 'qlens_source_partial{source="cut"}', values: 1x60}
      - {series: 'qlens_source_partial{source="blip"}', values: 0x28 1 1 0x30}
      - {series: 'qlens_source_rate_limit_remaining_requests{source="low"}', values: 40x60}
      - {series: 'qlens_source_rate_limit_remaining_requests{source="ample"}', values: 4000x60}
    alert_rule_test:
      - alertname: QlensDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: qlens, instance: a}
            exp_annotations: {summary: Prometheus cannot scrape qlens at a.}
      - alertname: QlensSourceDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, source: down}
            exp_annotations: {summary: "qlens cannot read down; run `qlens doctor`."}
      - alertname: QlensSourcePartial
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, source: cut}
            exp_annotations: {summary: "qlens reads only a part of the queue of cut; run `qlens doctor`."}
      - alertname: QlensSourceStale
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, source: hung}
            exp_annotations: {summary: hung was last read 40m 0s ago.}
      - alertname: QlensRateLimitLow
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, source: low}
            exp_annotations: {summary: low has 40 API requests left.}

  - name: pools alert only while their source is up
    interval: 1m
    input_series:
      - {series: 'qlens_source_up{source="lab"}', values: 1x130 0x10}
      - {series: 'qlens_pool_diagnosis{source="lab",pool="dead",code="down"}', values: 1x140}
      - {series: 'qlens_pool_jobs{source="lab",pool="dead",state="blocked"}', values: 2x140}
      - {series: 'qlens_pool_diagnosis{source="lab",pool="retired",code="down"}', values: 1x140}
      - {series: 'qlens_pool_jobs{source="lab",pool="retired",state="waiting"}', values: 0x140}
      - {series: 'qlens_pool_diagnosis{source="lab",pool="typos",code="no_runner"}', values: 1x140}
      - {series: 'qlens_pool_jobs{source="lab",pool="typos",state="waiting"}', values: 2x140}
      - {series: 'qlens_pool_online_units{source="lab",pool="typos",unit="runner"}', values: 2x140}
      - {series: 'qlens_pool_diagnosis{source="lab",pool="gpu",code="idle_with_queue"}', values: 1x140}
      - {series: 'qlens_pool_capacity_units{source="lab",pool="gpu",unit="gpu"}', values: 8x140}
      - {series: 'qlens_pool_online_units{source="lab",pool="gpu",unit="gpu"}', values: 4x140}
      - {series: 'qlens_pool_capacity_units{source="lab",pool="borrower",unit="gpu"}', values: 0x140}
      - {series: 'qlens_pool_online_units{source="lab",pool="borrower",unit="gpu"}', values: 0x140}
      - {series: 'qlens_pool_oldest_wait_seconds{source="lab",pool="gpu"}', values: 90000x140}
      - {series: 'qlens_pool_oldest_wait_seconds{source="lab",pool="dead"}', values: 0x140}
    alert_rule_test:
      - alertname: QlensPoolDownWithJobs
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: critical, source: lab, pool: dead, code: down}
            exp_annotations: {summary: "Jobs wait for dead in lab, which has nothing in service."}
      - alertname: QlensPoolIdleWithQueue
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: warning, source: lab, pool: gpu, code: idle_with_queue}
            exp_annotations: {summary: gpu in lab has had free room and waiting jobs for 2 hours.}
      - alertname: QlensCapacityOffline
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: warning, source: lab, pool: gpu, unit: gpu}
            exp_annotations: {summary: 50% of gpu in lab is out of service.}
      - alertname: QlensLongWait
        eval_time: 125m
        exp_alerts:
          - exp_labels: {severity: warning, source: lab, pool: gpu}
            exp_annotations: {summary: A job has waited 1d 1h 0m 0s for gpu in lab.}
      - {alertname: QlensPoolDownWithJobs, eval_time: 135m}
      - {alertname: QlensPoolIdleWithQueue, eval_time: 135m}
      - {alertname: QlensCapacityOffline, eval_time: 135m}
      - {alertname: QlensLongWait, eval_time: 135m}
