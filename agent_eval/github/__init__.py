"""The GitHub Action: events in, comment and check run out."""
