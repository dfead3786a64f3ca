"""What a change lets an agent do that it could not do before, and the reverse."""
