# Use in place of agent-eval.yml, to spread the cases over four machines.
# On Enterprise Server, the shards need v3 of the artifact actions: see docs/how-to/github.md.
name: agent-eval

on:
  pull_request:
    # `edited` is how GitHub reports a change of base branch, which brings other rules.
    types: [opened, synchronize, reopened, edited]
  merge_group:

permissions: {}

concurrency:
  group: agent-eval-${{ github.event.pull_request.number || github.ref }}
  # An edit of the description must not cancel the run on the same commit.
  cancel-in-progress: ${{ github.event.action == 'synchronize' || github.event.changes.base != null }}

jobs:
  shard:
    name: agent-eval shard ${{ matrix.shard }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    cache-mode: none # remove it if your Enterprise Server rejects this key
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    permissions:
      contents: read
      statuses: write # withdraws the result after a change of base branch
      checks: read # earlier results
      pull-requests: read # accept commands
    steps:
      # Pin this to a full commit SHA, here and below.
      - id: shard
        uses: OWNER/agent-eval@main # zizmor: ignore[unpinned-uses]
        with:
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: ${{ !cancelled() && steps.shard.outputs.report }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: agent-eval-shard-${{ matrix.shard }}
          path: ${{ steps.shard.outputs.report }}
          overwrite: true

  gate:
    name: agent-eval gate
    needs: shard
    # Without this, a failed shard would skip this job, and GitHub counts a skipped job as passed.
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 60
    cache-mode: none # remove it if your Enterprise Server rejects this key
    permissions:
      contents: read
      statuses: write # the commit status, which is what a branch requires
      checks: write # the check run
      pull-requests: write # the comment
    steps:
      # A cancelled run has no verdict. It must not pass, and must not post a failure either.
      - if: needs.shard.result == 'cancelled'
        run: exit 1
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: agent-eval-shard-*
          path: agent-eval-shards
      - id: gate
        uses: OWNER/agent-eval@main # zizmor: ignore[unpinned-uses]
        with:
          merge: agent-eval-shards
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
