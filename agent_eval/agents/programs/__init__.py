"""The vendors' own agent programs: Claude Code, Codex and Gemini CLI."""
