"""`agent-eval suggest`: has the judge draft cases, and tries each before offering it."""
