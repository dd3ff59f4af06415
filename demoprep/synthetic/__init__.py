"""Synthetic demonstrations: a scripted player who chops trees, and an arm that grasps blocks."""
