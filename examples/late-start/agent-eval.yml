paths: .claude/**
cases: evals/*.yml
agent:
  type: claude-code
  model: claude-haiku-5-5
