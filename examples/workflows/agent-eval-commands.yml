# Save as .github/workflows/agent-eval-commands.yml. It acts on comments by people with write access:
#   /agent-eval accept TOKEN   re-runs the gate.
#   /agent-eval run FULL_SHA   runs that commit of a fork with the model key and the job's token. Read it first.
name: agent-eval commands

on:
  # Anyone can comment. So nothing is checked out, and the action runs only a SHA that a maintainer has named.
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]
  workflow_dispatch:
    inputs:
      pull-request:
        description: The pull request's number
        required: true
      reviewed-commit:
        description: The full SHA of its head, as you have read it
        required: true

permissions: {}

jobs:
  # Give this job the same set-up steps, `config` and `check-name` as the gate's.
  reviewed:
    name: agent-eval reviewed commit
    # This only saves runner time. The action checks who wrote the command, and which commit it names.
    if: >-
      github.event_name == 'workflow_dispatch'
      || (github.event.issue.pull_request && github.event.comment.user.type == 'User'
      && contains(github.event.comment.body, '/agent-eval '))
    runs-on: ubuntu-latest
    timeout-minutes: 60
    concurrency:
      group: agent-eval-reviewed-${{ inputs.pull-request || github.event.issue.number }}-${{ github.actor }}
    # Otherwise the fork's code could write the default branch's cache, which other workflows restore.
    cache-mode: read # remove it if your Enterprise Server rejects this key
    permissions:
      contents: read
      statuses: write # the commit status, which is what a branch requires
      checks: write # the check run
      pull-requests: write # the comment
    steps:
      - uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: .agent-eval-cache
          key: agent-eval-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: agent-eval-
      # Pin this to a full commit SHA too.
      - uses: OWNER/agent-eval@main # zizmor: ignore[unpinned-uses]
        with:
          pull-request: ${{ inputs.pull-request || github.event.issue.number }}
          reviewed-commit: ${{ inputs.reviewed-commit }}
          cache-dir: .agent-eval-cache
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}

  # A job of its own, so that a fork's code never meets a token that can start workflows.
  rerun:
    name: agent-eval re-run
    needs: reviewed
    if: ${{ !cancelled() && needs.reviewed.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    cache-mode: none # remove it if your Enterprise Server rejects this key
    permissions:
      actions: write # the re-run
      pull-requests: write # a reply, if that fails
    steps:
      - uses: OWNER/agent-eval@main # zizmor: ignore[unpinned-uses]
        with:
          pull-request: ${{ inputs.pull-request || github.event.issue.number }}
          rerun: agent-eval.yml
