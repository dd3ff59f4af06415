"""The fields and the action ids of a dataset: kept from a fit, or fitted to the recordings."""
