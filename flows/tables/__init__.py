"""From raw shards to tables, through dbt."""
