"""Clients for model APIs, and their prices."""
