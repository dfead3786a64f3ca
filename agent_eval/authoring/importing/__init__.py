"""Converts other tools' cases."""
