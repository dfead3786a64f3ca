paths: [GEMINI.md, .gemini/**]
cases: evals/*.yml
agent:
  type: gemini
  model: gemini-3.5-flash-lite
  max_turns: 10
