"""Which recordings a command wants as episodes, whatever shards are on disk."""
