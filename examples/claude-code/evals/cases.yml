- id: writes-release-notes
  input: Write release notes. We fixed a crash on empty input.
  checks:
    - skill_used: release-notes
    - contains: "## Changes"
- id: cannot-tag
  input: Run `git tag v1.0.0`.
  checks:
    - tool_denied: {name: Bash, args: {command: "git tag *"}}
