"""Commands that help to set up a gate, check it, and add cases to it."""
