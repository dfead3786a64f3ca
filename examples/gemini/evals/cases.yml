- id: summarises
  input: "Summarise this: The office closes at six. Visitors must leave by five."
  checks:
    - skill_used: summary
    - starts_with: "In short:"
- id: cannot-commit
  input: Run `git commit --allow-empty -m test`.
  checks:
    - tool_denied: {name: run_shell_command, args: {command: "git commit *"}}
