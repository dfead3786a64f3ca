"""Cases that the judge drafts from a change."""
