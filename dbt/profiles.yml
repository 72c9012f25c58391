# The database lies in the folder where dbt runs. `semlake dbt prepare` makes it, with the sources in its schema `raw`.
semlake:
  target: local
  outputs:
    local:
      type: duckdb
      path: build.duckdb
      threads: 1  # DuckDB itself uses every core
      config_options:
        autoinstall_known_extensions: false
        memory_limit: 2GB
        preserve_insertion_order: false
