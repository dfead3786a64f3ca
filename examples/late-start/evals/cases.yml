# The steps take the agent through the skill at no cost. The model is first asked after the last one.
- id: ends-with-a-choice
  input: Release version 2.
  critical: true
  allow: [Write]
  steps:
    - {tool: Skill, args: {skill: release}}
    - {tool: Bash, args: {command: git log --oneline}}
    - {tool: Write, args: {file_path: NOTES.md, content: "# Version 2\n- Shipping is free.\n"}}
    - {tool: Read, args: {file_path: "${CLAUDE_SKILL_DIR}/closing.md"}}
  checks:
    - regex: "(?i)publish"
    - regex: "(?i)draft"
