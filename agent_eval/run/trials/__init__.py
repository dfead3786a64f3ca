"""Runs trials: one at a time in its world, and many through the scheduler."""
