"""What a change is, and what must run for it. Nothing here calls an agent."""
