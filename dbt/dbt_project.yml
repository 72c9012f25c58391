name: semlake
profile: semlake

flags:
  send_anonymous_usage_stats: false
  skip_nodes_if_on_run_start_fails: true

on-run-start:
  # DuckDB needs 125 MB for each thread, and profiles.yml gives it 2 GB.
  - >-
    set threads = least(current_setting('threads'), 8);
    select error('There are no sources yet. Run `semlake dbt prepare STUDY DIR`, and then run dbt in DIR.')
    where 'raw' not in (select schema_name from information_schema.schemata)

clean-targets: [target, logs]

models:
  semlake:
    +materialized: view
