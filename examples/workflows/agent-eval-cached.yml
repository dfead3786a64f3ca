# Use in place of agent-eval.yml, so that a re-run does not pay for the same trials again.
name: agent-eval

on:
  pull_request:
    # `edited` is how GitHub reports a change of base branch, which brings other rules.
    types: [opened, synchronize, reopened, edited]
  merge_group:

permissions: {}

concurrency:
  group: agent-eval-${{ github.event.pull_request.number || github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    name: agent-eval gate
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      statuses: write # the commit status, which is what a branch requires
      checks: write # the check run
      pull-requests: write # the comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: .agent-eval-cache
          key: agent-eval-${{ github.ref }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: agent-eval-${{ github.ref }}-
      # Pin this to a full commit SHA too.
      - uses: OWNER/agent-eval@main # zizmor: ignore[unpinned-uses]
        with:
          cache-dir: .agent-eval-cache
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      # Plain actions/cache saves only after a green job, and it is the red ones that are run again.
      - if: ${{ always() && hashFiles('.agent-eval-cache/*.jsonl') }}
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: .agent-eval-cache
          key: agent-eval-${{ github.ref }}-${{ github.run_id }}-${{ github.run_attempt }}
