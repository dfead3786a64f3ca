"""Trials and judgements that are kept for another process."""
