# Save as .github/workflows/agent-eval-keep-cache.yml. It calls no model.
# GitHub removes a cache entry that nobody restores for 7 days, and the gate's history is in one.
# Keep this apart from the gate: in a public repository, GitHub disables a scheduled workflow after 60 days without activity.
name: agent-eval keep cache

on:
  schedule:
    - cron: "43 4 * * 1,4"

permissions: {}

concurrency:
  group: agent-eval-keep-cache

jobs:
  restore:
    name: agent-eval keep cache
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: .agent-eval-cache
          key: agent-eval-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: agent-eval-
