"""Finds the mistakes in a set-up before a pull request does."""
