"""Finding and reading trajectories: MineRL, VPT, a user's arrays, a converted dataset."""
