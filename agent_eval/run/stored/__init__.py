"""Trials and judgements that are kept for another process, and when they count there."""
