"""The agent types."""
