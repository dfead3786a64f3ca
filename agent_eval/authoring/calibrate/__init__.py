"""`agent-eval calibrate`: runs one version against itself, and proposes settings."""
