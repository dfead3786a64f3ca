paths: [policy.json]
cases: evals/*.yml
agent:
  type: http
  run: python3 server.py
  request:
    path: /chat
    body: {messages: "{{messages}}"}
  answer: reply
