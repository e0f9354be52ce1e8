databases:
  main: ${DATABASE_URL}

aggregates:
  leaderboard:
    key_pattern: '(?P<contest>\d{1,18})'
    public: true
    sql:
      database: main
      query: |
        select p.name, sum(s.points) as score
        from solves s join players p on p.id = s.player_id
        where s.contest_id = $1 and not p.banned
        group by p.id order by score desc, p.name
      args: ["{contest}"]

outbox:
  - database: main
    triggers:
      - table: solves
        invalidate:
          - {aggregate: leaderboard, key: "{contest_id}"}
      # A player's row names no contest, so it may be on any board.
      - table: players
        columns: [name, banned]
        invalidate:
          - {aggregate: leaderboard, all: true}
