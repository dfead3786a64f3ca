paths: [prompts/**, skills/**]
cases: evals/*.yml
agent:
  type: chat
  api: anthropic
  model: claude-haiku-5-5
  instructions: prompts/support.md
  skills: skills
