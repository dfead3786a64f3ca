"""Runs trials, and tells what they reached."""
