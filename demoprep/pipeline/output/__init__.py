"""The output folder: what it holds, who may change it, and what waits in it."""
