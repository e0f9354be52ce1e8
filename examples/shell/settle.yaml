databases:
  main: "sqlite::memory:"

aggregates:
  # Stands in for an expensive query. Each rebuild gives a new value.
  report:
    key_pattern: '[a-z]+'
    public: true
    sql:
      database: main
      query: select $1 as name, strftime('%H:%M:%f') as built
      args: ["{key}"]
      result: row
