"""Finds the hunks of a change that made a case fail."""
