"""Running trials: scheduling, the cache and shards."""
