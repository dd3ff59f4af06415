"""Carrying out a plan: the workers write its shards, and one rename commits them."""
