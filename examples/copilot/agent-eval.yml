paths: [.github/copilot-instructions.md, .github/skills/**]
cases: evals/*.yml
agent:
  type: copilot
