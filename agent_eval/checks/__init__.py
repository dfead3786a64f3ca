"""The checks: one small class each."""
