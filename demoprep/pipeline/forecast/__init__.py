"""What a plan would give and whether it fits on the disk, worked out without writing."""
