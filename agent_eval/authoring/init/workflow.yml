# Save as .github/workflows/agent-eval.yml.
# Add no `paths`, `if`, `needs` or `continue-on-error`: each lets a change pass unevaluated or blocks it for ever.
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
      # Pin this to a full commit SHA too.
      - id: gate
        uses: OWNER/agent-eval@main # zizmor: ignore[unpinned-uses]
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      # This action does not run on Enterprise Server.
      - if: >-
          !cancelled() && steps.gate.outputs.report-dir
          && (github.server_url == 'https://github.com' || endsWith(github.server_url, '.ghe.com'))
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: agent-eval-report
          path: ${{ steps.gate.outputs.report-dir }}
          overwrite: true
