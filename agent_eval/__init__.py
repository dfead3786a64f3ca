"""Runs the same cases against an agent before and after a change, and decides whether it may merge."""

__version__ = "0.3.0"
