"""Jobs are the units of work. Each commits one shard, and is done once the lake has that shard."""
