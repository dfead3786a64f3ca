"""One report object and its renderings."""
