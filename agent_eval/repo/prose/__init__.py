"""Finds the rules that a prompt states, in Markdown, text and Python source."""
