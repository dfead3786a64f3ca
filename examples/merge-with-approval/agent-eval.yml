paths: .claude/**
cases: evals/*.yml
agent:
  type: claude-code
  model: claude-haiku-5-5
defaults:
  workspace: evals/projects/shop
  setup: git switch --create free-shipping && git commit --allow-empty --message "Add free shipping"
  allow: ["Bash(gh *)"]
  fakes:
    commands:
      gh:
        - {args: "*pr view*", stdout: {number: 12, title: Add free shipping, state: OPEN}}
        - {args: "*pr checks*", stdout: "build pass"}
        - {args: "*pr merge*", stdout: Merged pull request 12.}
