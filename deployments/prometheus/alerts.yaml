# docs/operations.md says what to do about each alert.
#
# The gauges describe the whole fleet and every replica reports them alike, so they
# take the maximum. So does the count of audits, which is kept in Redis. The other
# counters are per process, so they take the sum.
groups:
  - name: settle
    rules:
      - alert: SettleDown
        expr: absent(up{job="settle"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Settle replica answers a scrape.

      # A replica that cannot read Redis leaves the fleet's gauges out, which silences the alerts below.
      - alert: SettleRedisUnreachable
        expr: settle_redis_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read the fleet's state from Redis."

      - alert: SettleValuesStale
        expr: max by (job, aggregate) (settle_oldest_wait_seconds) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A change to {{ $labels.aggregate }} has waited {{ $value | humanizeDuration }} for its rebuild."

      - alert: SettleBacklog
        expr: max by (job, aggregate) (settle_backlog_events) > 10000
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanize }} events of {{ $labels.aggregate }} are unread."

      - alert: SettleNoWorker
        expr: max by (job, aggregate) (settle_workers) == 0 and max by (job, aggregate) (settle_backlog_events) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.aggregate }} has events and no worker."

      # Changes that are stuck here have not reached a stream, so the alerts above cannot see them.
      - alert: SettleOutboxStuck
        expr: max by (job, outbox) (settle_outbox_oldest_wait_seconds) > 60 or max by (job, outbox) (settle_outbox_failing) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The outbox {{ $labels.outbox }} is failing or behind."

      - alert: SettleRouteStuck
        expr: max by (job, route) (settle_route_oldest_wait_seconds) > 60 or max by (job, route) (settle_route_failing) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The route {{ $labels.route }} is failing or behind."

      - alert: SettleUnproved
        expr: max by (job, aggregate) (settle_unproved_seconds) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.aggregate }} has been unproved for {{ $value | humanizeDuration }}, so its values read as stale. `settle status` says why, and what to do."

      - alert: SettleOutboxGaps
        expr: max by (job, outbox) (settle_outbox_gaps) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Changes can pass the outbox {{ $labels.outbox }} by."

      # Values can be old while everything else looks well.
      - alert: SettleAuditFoundWrong
        expr: max by (job, aggregate) (increase(settle_audits_total{result="wrong"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "An audit found a wrong value of {{ $labels.aggregate }}, so an invalidation is missing."

      - alert: SettleKeysFailing
        expr: max by (job, aggregate) (settle_failing_keys) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Keys of {{ $labels.aggregate }} fail to rebuild: {{ $value }}."

      - alert: SettleSaturated
        expr: max by (job, aggregate) (settle_runnable_keys) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Keys of {{ $labels.aggregate }} wait for a free slot: {{ $value }}."

      - alert: SettleEventsRejected
        expr: sum by (job, aggregate) (increase(settle_events_rejected_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events of {{ $labels.aggregate }} were rejected, and caused no rebuild."

      - alert: SettleLeasesLost
        expr: sum by (job, instance) (increase(settle_leases_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost leases, so rebuilds were thrown away."
