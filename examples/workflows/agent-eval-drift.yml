# Save as .github/workflows/agent-eval-drift.yml, to notice when a new model or program makes the agent worse.
name: agent-eval drift

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: agent-eval-drift

jobs:
  drift:
    name: agent-eval drift
    runs-on: ubuntu-latest
    timeout-minutes: 60
    cache-mode: none # remove it if your Enterprise Server rejects this key
    permissions:
      contents: read
      checks: write # the check run
    steps:
      # Pin this to a full commit SHA. Give it no `cache-dir`: last week's trials would hide the drift.
      - uses: OWNER/agent-eval@main # zizmor: ignore[unpinned-uses]
        with:
          all: "true"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}

  latest:
    name: agent-eval latest
    runs-on: ubuntu-latest
    timeout-minutes: 60
    cache-mode: none # remove it if your Enterprise Server rejects this key
    permissions:
      contents: read
      issues: write # one issue, open while the latest version is worse than the pinned one
    steps:
      # Pin this to a full commit SHA.
      - uses: OWNER/agent-eval@main # zizmor: ignore[unpinned-uses]
        with:
          # For an agent that is not a vendor's program, write `agent.model=NAME`, or remove this job.
          compare: agent.version=latest
          issue: "true"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
