"""Reads YAML, JSON and tables as people save them, and remembers their lines."""
