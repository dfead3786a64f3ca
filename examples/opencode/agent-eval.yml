paths: [AGENTS.md, opencode.json, .opencode/**]
cases: evals/*.yml
agent:
  type: opencode
