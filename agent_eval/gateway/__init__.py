"""Relays the model calls of a team's own agent, and writes its transcript from them."""
