databases:
  main: {url: "${DATABASE_URL}", tables: all}

aggregates:
  team:
    key_pattern: '\d{1,9}'
    http: {url: "http://127.0.0.1:${PORT:-3000}/team/{key}", follow: main}
