paths: [routes.json]
cases: evals/*.yml
agent:
  type: command
  run: python3 route.py
