# A plain Prometheus rule file. The chart fills in the job and the runbook's address.
# Every rule takes the maximum by group, so that a change of leading replica restarts no alert.
groups:
  - name: streamherd
    rules:
      - alert: StreamherdPendingGrowing
        expr: |
          max by (namespace, scg) (streamherd_pending_entries) > 1000
          and deriv(max by (namespace, scg) (streamherd_pending_entries)[5m:30s]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.scg }} has {{ $value | humanize }} entries pending, and rising"
          description: "Workers read more than they acknowledge. Run: kubectl scg pending {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdpendinggrowing

      - alert: StreamherdConsumerStuck
        expr: |
          max by (namespace, scg, consumer) (streamherd_consumer_pending_entries) > 500
          and max by (namespace, scg, consumer) (streamherd_consumer_idle_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer }} of {{ $labels.namespace }}/{{ $labels.scg }} holds {{ $value | humanize }} entries and is silent"
          description: "It has not read for five minutes. Run: kubectl scg status {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdconsumerstuck

      # The first half sees a rise, also after a reset. The second sees one that came before the first sample,
      # or while the operator was down; increase() misses both.
      - alert: StreamherdDeadLetters
        expr: |
          (
            max by (namespace, scg) (streamherd_dead_lettered_entries_total)
            - min by (namespace, scg) (min_over_time(streamherd_dead_lettered_entries_total[15m])) > 0
          or
            max by (namespace, scg) (streamherd_dead_lettered_entries_total) - (
              max by (namespace, scg) (last_over_time(streamherd_dead_lettered_entries_total[3h] offset 15m))
              or 0 * max by (namespace, scg) (streamherd_dead_lettered_entries_total)
            ) > 0
          )
          and max by (namespace, scg) (streamherd_dead_letter_entries) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.scg }} has new dead letters: {{ $value | humanize }}"
          description: "Entries were given up on. Run: kubectl scg dlq list {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherddeadletters

      - alert: StreamherdDeadLetterSpike
        expr: |
          max by (namespace, scg) (streamherd_dead_lettered_entries_total)
          - min by (namespace, scg) (min_over_time(streamherd_dead_lettered_entries_total[5m])) > 100
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.scg }} gave up on {{ $value | humanize }} entries in five minutes"
          description: "A release or a producer is probably broken. Run: kubectl scg dlq list {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherddeadletterspike

      - alert: StreamherdBacklogAtMaximum
        expr: |
          max by (namespace, scg) (streamherd_oldest_waiting_age_seconds) > 300
          and max by (namespace, scg) (streamherd_desired_replicas) >= max by (namespace, scg) (streamherd_max_replicas)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.scg }} is {{ $value | humanizeDuration }} behind at its largest size"
          description: "It may have no more workers. Run: kubectl scg top {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdbacklogatmaximum

      - alert: StreamherdBacklogOld
        expr: |
          max by (namespace, scg) (streamherd_oldest_waiting_age_seconds) > 1800
          and max by (namespace, scg) (streamherd_desired_replicas) < max by (namespace, scg) (streamherd_max_replicas)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.scg }} is {{ $value | humanizeDuration }} behind and is not growing"
          description: "It is paused, or more workers would not help. Run: kubectl scg status {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdbacklogold

      - alert: StreamherdOutage
        expr: max by (namespace, scg) (streamherd_group_condition{type="WorkFailing", reason="Outage"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Almost all the work of {{ $labels.namespace }}/{{ $labels.scg }} fails"
          description: "A release or a dependency is broken. Its status has the error. Run: kubectl scg status {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdoutage

      # Not by reason, since one may turn into the other.
      - alert: StreamherdWorkFailing
        expr: max by (namespace, scg) (streamherd_group_condition{type="WorkFailing", reason!="Outage"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Much of the work of {{ $labels.namespace }}/{{ $labels.scg }} fails, or all of one pod's"
          description: "Its status has the error. Run: kubectl scg status {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdworkfailing

      - alert: StreamherdNotProgressing
        expr: max by (namespace, scg) (streamherd_group_condition{type="NotProgressing"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A ready worker of {{ $labels.namespace }}/{{ $labels.scg }} is not getting its entries done"
          description: "Its status names the pod. Run: kubectl scg status {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdnotprogressing

      # Throttling is the group's normal way of keeping to a limit, and matters once it falls behind.
      - alert: StreamherdThrottled
        expr: |
          max by (namespace, scg) (streamherd_oldest_waiting_age_seconds) > 300
          and max by (namespace, scg) (max_over_time(streamherd_group_condition{type="Throttled"}[2m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.scg }} is throttled, and {{ $value | humanizeDuration }} behind"
          description: "What its handler calls accepts less than arrives. Run: kubectl scg top {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdthrottled

      - alert: StreamherdEntriesHeld
        expr: max by (namespace, scg, reason) (streamherd_group_condition{type=~"EntriesHeld|DeadLettersBlocked"})
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.scg }} has entries that cannot move on ({{ $labels.reason }})"
          description: "They are safe, but wait for you. Run: kubectl scg status {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdentriesheld

      - alert: StreamherdEntriesDestroyed
        expr: |
          max by (namespace, scg) (streamherd_destroyed_entries_total)
          - min by (namespace, scg) (min_over_time(streamherd_destroyed_entries_total[15m])) > 0
          or
          max by (namespace, scg) (streamherd_destroyed_entries_total) - (
            max by (namespace, scg) (last_over_time(streamherd_destroyed_entries_total[3h] offset 15m))
            or 0 * max by (namespace, scg) (streamherd_destroyed_entries_total)
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.scg }} lost entries before they were done: {{ $value | humanize }}"
          description: "Someone else trimmed or deleted them. Run: kubectl scg doctor {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdentriesdestroyed

      - alert: StreamherdRedisLostData
        expr: max by (namespace, scg) (streamherd_group_condition{type="DataLost"})
        labels: {severity: critical}
        annotations:
          summary: "Redis lost the data of {{ $labels.namespace }}/{{ $labels.scg }}"
          description: "It was emptied or went back in time. Run: kubectl scg status {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdredislostdata

      - alert: StreamherdRedisUnreachable
        expr: max by (namespace, scg) (streamherd_redis_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The operator cannot use the Redis of {{ $labels.namespace }}/{{ $labels.scg }}"
          description: "Nothing is recovered or scaled meanwhile. Run: kubectl scg status {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdredisunreachable

      - alert: StreamherdRedisNotDurable
        expr: max by (namespace, scg, reason) (streamherd_group_condition{type="RedisNotDurable"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The Redis of {{ $labels.namespace }}/{{ $labels.scg }} can lose entries ({{ $labels.reason }})"
          description: "Its settings need a change. Run: kubectl scg doctor {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdredisnotdurable

      # By share of the time, since a crash-looping worker is ready for a moment at each restart.
      - alert: StreamherdGroupNotReady
        expr: |
          avg_over_time(max by (namespace, scg) (streamherd_group_ready)[5m:15s]) < 0.25
          and max by (namespace, scg) (streamherd_redis_up) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.scg }} is not ready"
          description: "Its status names the cause. Run: kubectl scg status {{ $labels.scg }} -n {{ $labels.namespace }}"
          runbook_url: docs/runbook.md#streamherdgroupnotready

      - alert: StreamherdOperatorDown
        expr: |
          max by (job, namespace) (streamherd_operator_leading{job="streamherd"}) == 0
          or absent(streamherd_operator_leading{job="streamherd"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No replica of the operator {{ $labels.job }} is acting"
          description: "Workers keep reading, but nothing is recovered or scaled, and the other alerts are blind."
          runbook_url: docs/runbook.md#streamherdoperatordown

      - alert: StreamherdOperatorFailing
        expr: |
          sum by (job, namespace, source) (
            increase(streamherd_operator_reconcile_errors_total{job="streamherd", source!="redis"}[5m])
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The operator {{ $labels.job }} keeps meeting {{ $labels.source }} errors"
          description: "Some groups may not be looked after. Read its log, and run: kubectl scg status -A"
          runbook_url: docs/runbook.md#streamherdoperatorfailing
