"""`agent-eval mutate`: weakens each rule in turn, and sees what notices."""
