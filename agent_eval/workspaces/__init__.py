"""The folders in which trials run."""
