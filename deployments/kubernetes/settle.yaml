# Replace this with your own aggregates.
aggregates:
  report:
    http:
      url: http://app/reports/{key}
