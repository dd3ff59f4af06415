"""The export to Minari."""
