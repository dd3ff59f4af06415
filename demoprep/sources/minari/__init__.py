"""Local Minari datasets. Minari is imported only once a dataset is opened."""
