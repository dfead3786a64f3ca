# Use in place of agent-eval.yml, so that a pull request also keeps its own trials, for a re-run after an
# error and for its next push. See "Resume a run" in docs/how-to/pay-less.md.
name: agent-eval

on:
  pull_request:
    # `edited` is how GitHub reports a change of base branch, which brings other rules.
    types: [opened, synchronize, reopened, edited]
  merge_group:
  # Runs the default branch once, so that its pull requests need to run only their own side.
  push:
    branches: [main]

permissions: {}

concurrency:
  group: agent-eval-${{ github.event.pull_request.number || github.ref }}
  # An edit of the description must not cancel the run on the same commit. Its own run waits, and reuses the result.
  cancel-in-progress: ${{ github.event.action == 'synchronize' || github.event.changes.base != null }}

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
          restore-keys: |
            agent-eval-${{ github.ref }}-
            agent-eval-
      # Pin this to a full commit SHA too.
      - uses: OWNER/agent-eval@main # zizmor: ignore[unpinned-uses]
        with:
          cache-dir: .agent-eval-cache
          remember: "true"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      # Plain actions/cache saves only after a green job, and it is the red ones that are run again.
      # Nothing that a fork's code had a part in is kept.
      - if: ${{ always() && !github.event.pull_request.head.repo.fork && hashFiles('.agent-eval-cache/**') }}
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: .agent-eval-cache
          key: agent-eval-${{ github.ref }}-${{ github.run_id }}-${{ github.run_attempt }}
