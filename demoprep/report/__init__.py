"""What `inspect` shows: statistics, and their text, JSON and HTML views."""
