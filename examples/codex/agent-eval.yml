paths: [AGENTS.md, .agents/**, .codex/**]
cases: evals/*.yml
agent:
  type: codex
