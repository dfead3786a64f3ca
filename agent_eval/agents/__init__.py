"""The agent types, and the workspaces that they run in."""
