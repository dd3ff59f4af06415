"""`MixInBuffer`, whose batches mix new rows with replayed ones.

An added batch is flattened (`rollouts`), cut where its episodes and sequences begin (`episodes`),
and stored with the other steps of its policy (`group`).
"""
