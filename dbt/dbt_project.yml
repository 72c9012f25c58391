name: semlake
profile: semlake

flags:
  send_anonymous_usage_stats: false

models:
  semlake:
    +materialized: view
