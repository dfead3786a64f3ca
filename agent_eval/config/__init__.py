"""The config and the cases, and how those of base and head combine."""
