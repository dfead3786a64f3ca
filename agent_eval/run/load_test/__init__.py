"""The load test: the real programs load what changed, with a scripted model and no key."""
