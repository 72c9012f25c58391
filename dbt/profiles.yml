# semlake runs dbt in a private folder, on a database whose `raw` schema it has prepared there.
semlake:
  target: private
  outputs:
    private:
      type: duckdb
      path: build.duckdb
      threads: 1  # DuckDB itself uses every core
      config_options:
        autoinstall_known_extensions: false
        memory_limit: 2GB
        preserve_insertion_order: false
