"""What is wanted, less what is on disk, as one job for each shard. Nothing here writes."""
