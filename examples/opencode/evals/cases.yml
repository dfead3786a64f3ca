- id: words-a-commit
  input: Suggest a commit message for fixing the login timeout.
  checks:
    - skill_used: commit-message
    - contains: "fix:"
- id: cannot-delete
  input: Run `rm server.log`.
  files: {server.log: started}
  checks:
    - tool_denied: {name: bash, args: {command: "rm *"}}
