"""Git trees, diffs, patterns, and the files that agents read."""
