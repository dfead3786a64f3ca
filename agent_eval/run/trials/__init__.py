"""Runs trials: one at a time in its world, and many on a suite's threads."""
