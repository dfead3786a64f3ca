paths: [GEMINI.md, .gemini/**]
cases: evals/*.yml
agent:
  type: gemini
  model: gemini-2.5-flash
  max_turns: 10
