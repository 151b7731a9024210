# For promtool. Samples are a minute apart. Each test says which alerts fire at a moment: ALERTS is matched
# whole, so one that should be silent fails it too.
rule_files: [../../../charts/streamherd/files/alerts.yaml]
evaluation_interval: 30s
tests:
  - name: pending must be above 1,000 and growing for ten minutes, across a change of leader
    interval: 1m
    input_series:
      - &operator {series: 'streamherd_operator_leading{job="streamherd"}', values: 1x60}
      - {series: 'streamherd_pending_entries{scg="growing", pod="a"}', values: 1001+50x6 stale}
      - {series: 'streamherd_pending_entries{scg="growing", pod="b"}', values: _x7 1400+50x20}
      - {series: 'streamherd_pending_entries{scg="level"}', values: 5000x30}
      - {series: 'streamherd_pending_entries{scg="small"}', values: 0+30x30}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, scg) (ALERTS{alertstate="firing"})', eval_time: 9m}
      - expr: *firing
        eval_time: 12m
        exp_samples: [{labels: '{alertname="StreamherdPendingGrowing", scg="growing"}', value: 1}]

  - name: a consumer must both hold over 500 and be silent for five minutes
    interval: 1m
    input_series:
      - *operator
      - {series: 'streamherd_consumer_pending_entries{namespace="shop", scg="jobs", consumer="hung"}', values: 501x9}
      - {series: 'streamherd_consumer_idle_seconds{namespace="shop", scg="jobs", consumer="hung"}', values: 0+60x9}
      - {series: 'streamherd_consumer_pending_entries{namespace="shop", scg="jobs", consumer="busy"}', values: 900x9}
      - {series: 'streamherd_consumer_idle_seconds{namespace="shop", scg="jobs", consumer="busy"}', values: 1x9}
      - {series: 'streamherd_consumer_pending_entries{namespace="shop", scg="jobs", consumer="slow"}', values: 1x9}
      - {series: 'streamherd_consumer_idle_seconds{namespace="shop", scg="jobs", consumer="slow"}', values: 900x9}
    alert_rule_test:
      - {alertname: StreamherdConsumerStuck, eval_time: 5m}
      - alertname: StreamherdConsumerStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: shop, scg: jobs, consumer: hung, severity: warning}
            exp_annotations:
              summary: hung of shop/jobs holds 501 entries and is silent
              description: "It has not read for five minutes. Run: kubectl scg status jobs -n shop"
              runbook_url: docs/runbook.md#streamherdconsumerstuck

  - name: any new dead letter is told at once, and old ones are not
    interval: 1m
    input_series:
      - *operator
      - {series: 'streamherd_dead_lettered_entries_total{scg="one"}', values: 0x29 1x30}
      - {series: 'streamherd_dead_letter_entries{scg="one"}', values: 0x29 1x30}
      - {series: 'streamherd_dead_lettered_entries_total{scg="first-sample"}', values: _x30 1x30}
      - {series: 'streamherd_dead_letter_entries{scg="first-sample"}', values: _x30 1x30}
      - {series: 'streamherd_dead_lettered_entries_total{scg="during-outage"}', values: 7x4 stale _x24 8x30}
      - {series: 'streamherd_dead_letter_entries{scg="during-outage"}', values: 8x60}
      - {series: 'streamherd_dead_lettered_entries_total{scg="after-reset"}', values: 90x24 0x4 1x30}
      - {series: 'streamherd_dead_letter_entries{scg="after-reset"}', values: 1x60}
      - {series: 'streamherd_dead_lettered_entries_total{scg="spike"}', values: 0x29 101x30}
      - {series: 'streamherd_dead_letter_entries{scg="spike"}', values: 101x60}
      - {series: 'streamherd_dead_lettered_entries_total{scg="old", pod="a"}', values: 500x28 stale}
      - {series: 'streamherd_dead_lettered_entries_total{scg="old", pod="b"}', values: _x29 500x30}
      - {series: 'streamherd_dead_letter_entries{scg="old"}', values: 500x60}
      - {series: 'streamherd_dead_lettered_entries_total{scg="replayed"}', values: 0x25 1x30}
      - {series: 'streamherd_dead_letter_entries{scg="replayed"}', values: 0x25 1 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="StreamherdDeadLetters", scg="one"}', value: 1}
          - {labels: '{alertname="StreamherdDeadLetters", scg="first-sample"}', value: 1}
          - {labels: '{alertname="StreamherdDeadLetters", scg="during-outage"}', value: 1}
          - {labels: '{alertname="StreamherdDeadLetters", scg="after-reset"}', value: 1}
          - {labels: '{alertname="StreamherdDeadLetters", scg="spike"}', value: 1}
          - {labels: '{alertname="StreamherdDeadLetterSpike", scg="spike"}', value: 1}
      - {expr: *firing, eval_time: 46m}

  - name: an old backlog is told sooner where the group can grow no more
    interval: 1m
    input_series:
      - *operator
      - {series: 'streamherd_oldest_waiting_age_seconds{scg="full"}', values: 0+60x40}
      - {series: 'streamherd_desired_replicas{scg="full"}', values: 8x40}
      - {series: 'streamherd_max_replicas{scg="full"}', values: 8x40}
      - {series: 'streamherd_oldest_waiting_age_seconds{scg="paused"}', values: 0+60x40}
      - {series: 'streamherd_desired_replicas{scg="paused"}', values: 0x40}
      - {series: 'streamherd_max_replicas{scg="paused"}', values: 8x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - expr: *firing
        eval_time: 11m
        exp_samples: [&full {labels: '{alertname="StreamherdBacklogAtMaximum", scg="full"}', value: 1}]
      - expr: *firing
        eval_time: 36m
        exp_samples: [*full, {labels: '{alertname="StreamherdBacklogOld", scg="paused"}', value: 1}]

  - name: an outage is told soon, lesser trouble once it lasts, and throttling only when the group falls behind
    interval: 1m
    input_series:
      - *operator
      - {series: 'streamherd_group_condition{scg="down", type="WorkFailing", reason="Outage"}', values: 1x20}
      - {series: 'streamherd_group_condition{scg="blip", type="WorkFailing", reason="Outage"}', values: 1 stale}
      - {series: 'streamherd_group_condition{scg="sick", type="WorkFailing", reason="WorkerBroken"}', values: 1x4 stale}
      - {series: 'streamherd_group_condition{scg="sick", type="WorkFailing", reason="ManyFailures"}', values: _x5 1x15}
      - {series: 'streamherd_group_condition{scg="stuck", type="NotProgressing", reason="WorkersStuck"}', values: 1x20}
      - {series: 'streamherd_group_condition{scg="paced", type="Throttled"}', values: 1x20}
      - {series: 'streamherd_oldest_waiting_age_seconds{scg="paced"}', values: 20x20}
      - {series: 'streamherd_group_condition{scg="behind", type="Throttled"}', values: 1x4 stale 1x14}
      - {series: 'streamherd_oldest_waiting_age_seconds{scg="behind"}', values: 400x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m30s}
      - expr: *firing
        eval_time: 2m
        exp_samples: [&outage {labels: '{alertname="StreamherdOutage", scg="down"}', value: 1}]
      - expr: *firing
        eval_time: 9m
        exp_samples: [*outage, &stuck {labels: '{alertname="StreamherdNotProgressing", scg="stuck"}', value: 1}]
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - *outage
          - *stuck
          - {labels: '{alertname="StreamherdWorkFailing", scg="sick"}', value: 1}
          - {labels: '{alertname="StreamherdThrottled", scg="behind"}', value: 1}

  - name: held, destroyed and lost entries are told at once
    interval: 1m
    input_series:
      - *operator
      - {series: 'streamherd_group_condition{scg="held", type="EntriesHeld"}', values: _ 1}
      - {series: 'streamherd_group_condition{scg="blocked", type="DeadLettersBlocked"}', values: _ 1}
      - {series: 'streamherd_group_condition{scg="lost", type="DataLost"}', values: _ 1}
      - {series: 'streamherd_destroyed_entries_total{scg="trimmed"}', values: 0 3}
      - {series: 'streamherd_destroyed_entries_total{scg="whole"}', values: 0 0}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m}
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="StreamherdEntriesHeld", scg="held"}', value: 1}
          - {labels: '{alertname="StreamherdEntriesHeld", scg="blocked"}', value: 1}
          - {labels: '{alertname="StreamherdRedisLostData", scg="lost"}', value: 1}
          - {labels: '{alertname="StreamherdEntriesDestroyed", scg="trimmed"}', value: 1}

  - name: a Redis that is away is one alert, and a crash loop is seen through its ready moments
    interval: 1m
    input_series:
      - *operator
      - {series: 'streamherd_redis_up{scg="away"}', values: 0x20}
      - {series: 'streamherd_group_ready{scg="away"}', values: 0x20}
      - {series: 'streamherd_redis_up{scg="blip"}', values: 1x14 0 1x5}
      - {series: 'streamherd_group_ready{scg="blip"}', values: 1x14 0 1x5}
      - {series: 'streamherd_redis_up{scg="looping"}', values: 1x20}
      - {series: 'streamherd_group_ready{scg="looping"}', values: 0x6 1 0x5 1 0x6}
      - {series: 'streamherd_group_condition{scg="volatile", type="RedisNotDurable"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m30s
        exp_samples:
          - {labels: '{alertname="StreamherdRedisUnreachable", scg="away"}', value: 1}
          - {labels: '{alertname="StreamherdGroupNotReady", scg="looping"}', value: 1}
          - {labels: '{alertname="StreamherdRedisNotDurable", scg="volatile"}', value: 1}

  - name: the operator is down when no replica leads, and when none is scraped
    interval: 1m
    input_series:
      - {series: 'streamherd_operator_leading{job="streamherd", pod="a"}', values: 1 1 0 0 0 0 stale}
      - {series: 'streamherd_operator_leading{job="streamherd", pod="b"}', values: 0 0 1 0 0 1 stale}
      - {series: 'streamherd_operator_leading{job="another"}', values: 1x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m}
      - {expr: *firing, eval_time: 4m, exp_samples: &down [{labels: '{alertname="StreamherdOperatorDown"}', value: 1}]}
      - {expr: *firing, eval_time: 5m}
      - {expr: *firing, eval_time: 7m, exp_samples: *down}

  - name: the operator's own errors count, and those of a tenant's Redis do not
    interval: 1m
    input_series:
      - *operator
      - {series: 'streamherd_operator_reconcile_errors_total{job="streamherd", source="internal"}', values: 0+1x20}
      - {series: 'streamherd_operator_reconcile_errors_total{job="streamherd", source="redis"}', values: 0+9x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 17m
        exp_samples: [{labels: '{alertname="StreamherdOperatorFailing"}', value: 1}]
