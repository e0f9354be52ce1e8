databases:
  main: ${DATABASE_URL}

aggregates:
  leaderboard:
    key_pattern: '(?P<contest>\d+)'
    sql:
      database: main
      query: select name, sum(points) as score from solves where contest_id = $1 group by 1 order by 2 desc, 1
      args: ["{contest}"]
