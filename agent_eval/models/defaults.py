"""The models that `init` writes. A test holds the docs and the examples to these names."""

ANTHROPIC = "claude-haiku-5-5"
OPENAI = "gpt-6.1-terra"
GEMINI = "gemini-3.5-flash-lite"
