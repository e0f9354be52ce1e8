# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: one replica down is no outage, but both are
    interval: 1m
    input_series:
      - {series: 'up{job="settle",instance="a"}', values: 0x20}
      - {series: 'up{job="settle",instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: SettleDown, eval_time: 11m}
      - alertname: SettleDown
        eval_time: 12m
        exp_alerts:
          - exp_annotations: {summary: No Settle replica answers a scrape.}
            exp_labels: {severity: critical}

  - name: only the replica that is cut off from Redis alerts
    interval: 1m
    input_series:
      - {series: 'settle_redis_up{job="settle",instance="a"}', values: 1x10}
      - {series: 'settle_redis_up{job="settle",instance="b"}', values: 1x4 0x5}
    alert_rule_test:
      - {alertname: SettleRedisUnreachable, eval_time: 6m}
      - alertname: SettleRedisUnreachable
        eval_time: 7m
        exp_alerts:
          - exp_annotations: {summary: b cannot read the fleet's state from Redis.}
            exp_labels: {severity: critical, job: settle, instance: b}

  - name: a wait that grows alerts once for the fleet, and waits do not add up over replicas
    interval: 1m
    input_series:
      - {series: 'settle_oldest_wait_seconds{job="settle",instance="a",aggregate="board"}', values: 0+60x10}
      - {series: 'settle_oldest_wait_seconds{job="settle",instance="b",aggregate="board"}', values: 0+60x10}
      - {series: 'settle_oldest_wait_seconds{job="settle",instance="a",aggregate="report"}', values: 200x10}
      - {series: 'settle_oldest_wait_seconds{job="settle",instance="b",aggregate="report"}', values: 200x10}
    alert_rule_test:
      - {alertname: SettleValuesStale, eval_time: 7m}
      - alertname: SettleValuesStale
        eval_time: 8m
        exp_alerts:
          - exp_annotations: {summary: A change to board has waited 8m 0s for its rebuild.}
            exp_labels: {severity: critical, job: settle, aggregate: board}

  - name: a backlog that stays alerts, and a burst that drains does not
    interval: 1m
    input_series:
      - {series: 'settle_backlog_events{job="settle",instance="a",aggregate="board"}', values: 20000x10}
      - {series: 'settle_backlog_events{job="settle",instance="b",aggregate="board"}', values: 20000x10}
      - {series: 'settle_backlog_events{job="settle",instance="a",aggregate="report"}', values: 0 0 0 900000 500000 50000 0x4}
    alert_rule_test:
      - alertname: SettleBacklog
        eval_time: 5m
        exp_alerts:
          - exp_annotations: {summary: 20k events of board are unread.}
            exp_labels: {severity: critical, job: settle, aggregate: board}

  - name: failures that last alert, and those that heal do not
    interval: 1m
    input_series:
      - {series: 'settle_failing_keys{job="settle",instance="a",aggregate="board"}', values: 3x12}
      - {series: 'settle_failing_keys{job="settle",instance="b",aggregate="board"}', values: 3x12}
      - {series: 'settle_failing_keys{job="settle",instance="a",aggregate="report"}', values: 5x4 0 5x6}
    alert_rule_test:
      - alertname: SettleKeysFailing
        eval_time: 10m
        exp_alerts:
          - exp_annotations: {summary: "Keys of board fail to rebuild: 3."}
            exp_labels: {severity: warning, job: settle, aggregate: board}

  - name: a queue for slots alerts after a quarter of an hour
    interval: 1m
    input_series:
      - {series: 'settle_runnable_keys{job="settle",instance="a",aggregate="board"}', values: 40x20}
      - {series: 'settle_runnable_keys{job="settle",instance="b",aggregate="board"}', values: 40x20}
    alert_rule_test:
      - {alertname: SettleSaturated, eval_time: 14m}
      - alertname: SettleSaturated
        eval_time: 15m
        exp_alerts:
          - exp_annotations: {summary: "Keys of board wait for a free slot: 40."}
            exp_labels: {severity: warning, job: settle, aggregate: board}

  - name: one rejected event alerts for a while, and a restart's reset does not
    interval: 1m
    input_series:
      - {series: 'settle_events_rejected_total{job="settle",instance="a",aggregate="board"}', values: 0x4 1x30}
      - {series: 'settle_events_rejected_total{job="settle",instance="a",aggregate="report"}', values: 7x2 0x30}
    alert_rule_test:
      - alertname: SettleEventsRejected
        eval_time: 5m
        exp_alerts:
          - exp_annotations: {summary: "Events of board were rejected, and caused no rebuild."}
            exp_labels: {severity: warning, job: settle, aggregate: board}
      - {alertname: SettleEventsRejected, eval_time: 21m}

  - name: lost leases name the replica
    interval: 1m
    input_series:
      - {series: 'settle_leases_lost_total{job="settle",instance="a",aggregate="board"}', values: 0x4 2x5}
      - {series: 'settle_leases_lost_total{job="settle",instance="a",aggregate="report"}', values: 0x4 1x5}
      - {series: 'settle_leases_lost_total{job="settle",instance="b",aggregate="board"}', values: 4x10}
    alert_rule_test:
      - {alertname: SettleLeasesLost, eval_time: 4m}
      - alertname: SettleLeasesLost
        eval_time: 5m
        exp_alerts:
          - exp_annotations: {summary: "a lost leases, so rebuilds were thrown away."}
            exp_labels: {severity: warning, job: settle, instance: a}

  - name: an aggregate with no worker alerts only if it has events
    interval: 1m
    input_series:
      - {series: 'settle_workers{job="settle",instance="a",aggregate="board"}', values: 0x10}
      - {series: 'settle_backlog_events{job="settle",instance="a",aggregate="board"}', values: 3x10}
      - {series: 'settle_workers{job="settle",instance="a",aggregate="retired"}', values: 0x10}
      - {series: 'settle_backlog_events{job="settle",instance="a",aggregate="retired"}', values: 0x10}
      - {series: 'settle_workers{job="settle",instance="a",aggregate="report"}', values: 1x10}
      - {series: 'settle_backlog_events{job="settle",instance="a",aggregate="report"}', values: 3x10}
    alert_rule_test:
      - alertname: SettleNoWorker
        eval_time: 5m
        exp_alerts:
          - exp_annotations: {summary: board has events and no worker.}
            exp_labels: {severity: critical, job: settle, aggregate: board}

  - name: an outbox alerts when it is behind and when it fails
    interval: 1m
    input_series:
      - {series: 'settle_outbox_oldest_wait_seconds{job="settle",instance="a",outbox="behind"}', values: 90x10}
      - {series: 'settle_outbox_failing{job="settle",instance="a",outbox="behind"}', values: 0x10}
      - {series: 'settle_outbox_oldest_wait_seconds{job="settle",instance="a",outbox="broken"}', values: 0x10}
      - {series: 'settle_outbox_failing{job="settle",instance="a",outbox="broken"}', values: 1x10}
      - {series: 'settle_outbox_oldest_wait_seconds{job="settle",instance="a",outbox="well"}', values: 2x10}
      - {series: 'settle_outbox_failing{job="settle",instance="a",outbox="well"}', values: 0 1 0x8}
    alert_rule_test:
      - alertname: SettleOutboxStuck
        eval_time: 5m
        exp_alerts:
          - exp_annotations: {summary: The outbox behind is failing or behind.}
            exp_labels: {severity: critical, job: settle, outbox: behind}
          - exp_annotations: {summary: The outbox broken is failing or behind.}
            exp_labels: {severity: critical, job: settle, outbox: broken}

  - name: a route alerts when it is behind and when it fails
    interval: 1m
    input_series:
      - {series: 'settle_route_oldest_wait_seconds{job="settle",instance="a",route="behind"}', values: 90x10}
      - {series: 'settle_route_failing{job="settle",instance="a",route="behind"}', values: 0x10}
      - {series: 'settle_route_oldest_wait_seconds{job="settle",instance="a",route="broken"}', values: 0x10}
      - {series: 'settle_route_failing{job="settle",instance="a",route="broken"}', values: 1x10}
      - {series: 'settle_route_oldest_wait_seconds{job="settle",instance="a",route="well"}', values: 2x10}
      - {series: 'settle_route_failing{job="settle",instance="a",route="well"}', values: 0 1 0x8}
    alert_rule_test:
      - alertname: SettleRouteStuck
        eval_time: 5m
        exp_alerts:
          - exp_annotations: {summary: The route behind is failing or behind.}
            exp_labels: {severity: critical, job: settle, route: behind}
          - exp_annotations: {summary: The route broken is failing or behind.}
            exp_labels: {severity: critical, job: settle, route: broken}

  - name: an aggregate that stays unproved alerts once for the fleet, and one during a restart does not
    interval: 1m
    input_series:
      - {series: 'settle_unproved_seconds{job="settle",instance="a",aggregate="board"}', values: 60+60x5}
      - {series: 'settle_unproved_seconds{job="settle",instance="b",aggregate="board"}', values: 60+60x5}
      - {series: 'settle_unproved_seconds{job="settle",instance="a",aggregate="restarted"}', values: 0 20 0x4}
    alert_rule_test:
      - {alertname: SettleUnproved, eval_time: 1m}
      - alertname: SettleUnproved
        eval_time: 2m
        exp_alerts:
          - exp_annotations: {summary: "board has been unproved for 3m 0s, so its values read as stale. `settle status` says why, and what to do."}
            exp_labels: {severity: critical, job: settle, aggregate: board}

  - name: a gap that stays alerts once for the fleet, and one during a migration does not
    interval: 1m
    input_series:
      - {series: 'settle_outbox_gaps{job="settle",instance="a",outbox="main"}', values: 2x10}
      - {series: 'settle_outbox_gaps{job="settle",instance="b",outbox="main"}', values: 2x10}
      - {series: 'settle_outbox_gaps{job="settle",instance="a",outbox="migrated"}', values: 0 1 1 0x7}
    alert_rule_test:
      - {alertname: SettleOutboxGaps, eval_time: 4m}
      - alertname: SettleOutboxGaps
        eval_time: 5m
        exp_alerts:
          - exp_annotations: {summary: Changes can pass the outbox main by.}
            exp_labels: {severity: critical, job: settle, outbox: main}

  - name: a wrong key alerts for an hour, and neither right keys nor a new replica's old count do
    interval: 1m
    input_series:
      - {series: 'settle_audits_total{job="settle",instance="a",aggregate="board",result="wrong"}', values: 0x4 1x70}
      - {series: 'settle_audits_total{job="settle",instance="b",aggregate="board",result="wrong"}', values: 0x4 1x70}
      - {series: 'settle_audits_total{job="settle",instance="a",aggregate="report",result="right"}', values: 0+9x75}
      - {series: 'settle_audits_total{job="settle",instance="a",aggregate="report",result="wrong"}', values: 3x75}
      - {series: 'settle_audits_total{job="settle",instance="b",aggregate="report",result="wrong"}', values: _x3 3x70}
    alert_rule_test:
      - {alertname: SettleAuditFoundWrong, eval_time: 4m}
      - alertname: SettleAuditFoundWrong
        eval_time: 5m
        exp_alerts:
          - exp_annotations: {summary: "An audit found a wrong value of board, so an invalidation is missing."}
            exp_labels: {severity: warning, job: settle, aggregate: board}
      - {alertname: SettleAuditFoundWrong, eval_time: 66m}
