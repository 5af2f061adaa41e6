"""What takes time or touches the cluster: feeding the cache, binds, evictions and wake-ups."""
