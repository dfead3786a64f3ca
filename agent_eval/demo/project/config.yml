paths: [.agents/skills/**]
cases: evals/*.yml
agent:
  type: command
  run: PYTHON stand_in_agent.py
guards:
  - file: .agents/skills/article-preflight/SKILL.md
    contains: fall back to medium
