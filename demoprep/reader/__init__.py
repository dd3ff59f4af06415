"""Reads datasets in batches. Reading is a view times an order, over a store.

    Store    the values of episodes, by step     store.py; stored.py for a dataset's shards
    View     numbered items, and their batches   views.py; transitions.py, windows.py, mix.py
    Order    which numbers come when             orders.py, blocks.py, mix_orders.py

A `Schedule` joins a view and an order, and `Batches` iterates over it. `Items` is a view's public
side, and the base of `Dataset`, `Windows` and `Mix`. Replay buffers build their rows and sequences
with the same code, from a store of theirs.
"""
