"""The JSON report and its renderings."""
