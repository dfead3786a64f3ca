"""Fake commands and tools, which stand in for real ones in a trial."""
