# Save as .github/workflows/agent-eval-drift.yml, to notice when the provider's model changes under you.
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
    cache-mode: none # remove on Enterprise Server, which lacks this key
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
