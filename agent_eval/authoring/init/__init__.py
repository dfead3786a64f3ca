"""`agent-eval init`: drafts a set-up from what a repository holds, and writes it."""
