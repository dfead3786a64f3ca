"""The models that `init` writes. A test holds the docs and the examples to these names."""

ANTHROPIC = "claude-haiku-5-5"
OPENAI = "gpt-6.3-astra"
GEMINI = "gemini-3.5-flash-lite"
