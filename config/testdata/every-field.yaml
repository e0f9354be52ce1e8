# Every field that settle.yaml has, each with a value that is not its default.
databases:
  main: ${DATABASE_URL}
  hot:
    url: postgres://db.example/hot
    changes: log
  local:
    url: sqlite:local.db
    max_connections: 2

aggregates:
  leaderboard:
    key_pattern: '(?P<contest>\d+)'
    public: true
    debounce: 0
    max_wait: 5s
    leading: true
    cooldown: 1s
    timeout: 1m30s
    ttl: 0
    refresh: 10m
    lazy: true
    concurrency: 4
    fair_by: "{contest}"
    absent_ttl: 10s
    max_attempts: 5
    max_requested: 500
    max_size: 512KiB
    warm: [1, "2"]
    sql:
      database: main
      query: select name, extra from solves where contest_id = $1
      args: ["{contest}"]
      result: row
      json: [extra]
    on_change:
      - {aggregate: report, key: "{key}"}
  report:
    http:
      url: http://app.internal/reports/{key}
      method: POST
      headers: {Authorization: "Bearer ${APP_TOKEN}"}
      absent: [404]

routes:
  - name: solves
    stream: scoreboard.events
    when: {reason: [solve, user_banned], region: eu}
    invalidate:
      - {aggregate: leaderboard, key: "{contest.id}"}
  - channel: renames
    invalidate:
      - {aggregate: report, prefix: "{team}:"}

outbox:
  - database: main
    triggers:
      - table: solves
        columns: [contest_id, points]
        invalidate:
          - {aggregate: leaderboard, all: true}
