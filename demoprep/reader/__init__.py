"""Dataset, Batch and iterators: the one place that turns indices into batches."""
