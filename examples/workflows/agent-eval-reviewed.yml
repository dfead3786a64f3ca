# Save as .github/workflows/agent-eval-reviewed.yml if the repository takes pull requests from forks.
# It runs a stranger's code with the model key and this job's token: read the commit first.
name: agent-eval on a reviewed commit

on:
  workflow_dispatch:
    inputs:
      pull-request:
        description: The pull request's number
        required: true
      reviewed-commit:
        description: The full SHA of its head, as you have read it
        required: true

permissions: {}

concurrency:
  group: agent-eval-reviewed-${{ inputs.pull-request }}

jobs:
  reviewed:
    name: agent-eval reviewed commit
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # Otherwise the fork's code could write the default branch's cache, which other workflows restore.
    cache-mode: none # remove on Enterprise Server, which lacks this key
    permissions:
      contents: read
      statuses: write # the commit status, which is what a branch requires
      checks: write # the check run
      pull-requests: write # the comment
    steps:
      # Pin this to a full commit SHA.
      - uses: OWNER/agent-eval@main # zizmor: ignore[unpinned-uses]
        with:
          pull-request: ${{ inputs.pull-request }}
          reviewed-commit: ${{ inputs.reviewed-commit }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
