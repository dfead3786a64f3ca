name: Agent Eval on the runner
description: The same gate outside a container, for agents that need the tools that the job has set up.

inputs:
  config:
    description: The config file, relative to the repository's root.
    default: agent-eval.yml
  github-token:
    description: Fetches both commits, reads accept commands, and posts the comment, the commit status and the check run.
    default: ${{ github.token }}
  base:
    description: A branch, tag or full SHA to compare with, in place of the event's base.
    default: ""
  head:
    description: A branch, tag or full SHA to evaluate, in place of the event's commit.
    default: ""
  all:
    description: Run every case, whatever changed. Where there is no base, head is used as base.
    default: "false"
  comment:
    description: Keep one comment on the pull request up to date.
    default: "true"
  check-name:
    description: The name of the commit status and the check run. Give each gate in a repository its own.
    default: Agent Eval
  report-dir:
    description: The folder in the workspace that receives the report files.
    default: agent-eval-report
  cache-dir:
    description: A folder in the workspace that keeps trials, so that base and a re-run are not paid for again.
    default: ""
  remember:
    description: On a push to the default branch, fill `cache-dir` from that commit and give no verdict. Other events are not affected.
    default: "false"
  shard:
    description: Such as `1/4`. Runs that part of the cases for a later `merge` job, and posts nothing.
    default: ""
  merge:
    description: A folder in the workspace that holds the reports of all the shards. Gives the verdict on them.
    default: ""
  compare:
    description: Lines such as `agent.version=latest`. Compares the commit with itself under those settings, as `agent-eval compare --set` does.
    default: ""
  issue:
    description: With `compare`, on the default branch. Keep one issue open and up to date while head is worse.
    default: "false"
  pull-request:
    description: On issue_comment or workflow_dispatch. The number of the pull request that a maintainer's command is for.
    default: ""
  reviewed-commit:
    description: On workflow_dispatch. The full SHA of that pull request's head, as a maintainer has read it.
    default: ""
  rerun:
    description: The file name of the gate's workflow. Re-runs it for `pull-request`, and evaluates nothing.
    default: ""

outputs:
  verdict:
    description: "`pass`, `fail` or `error`."
    value: ${{ steps.gate.outputs.verdict }}
  evaluated:
    description: "`true` if cases ran, otherwise `false`."
    value: ${{ steps.gate.outputs.evaluated }}
  report:
    description: The JSON report's path, relative to the workspace.
    value: ${{ steps.gate.outputs.report }}
  report-dir:
    description: The folder that holds the report in every format, relative to the workspace.
    value: ${{ steps.gate.outputs.report-dir }}

runs:
  using: composite
  steps:
    - id: install
      name: Install agent-eval
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/install.sh"
    - id: gate
      name: Run the gate
      shell: bash
      # `exec` lets a cancelled job's signal through. -I keeps the pull request's files off sys.path.
      # On Ubuntu 26.04, /tmp is in memory and has a quota, and each trial under way has a copy of the project.
      run: TMPDIR="${TMPDIR:-$RUNNER_TEMP}" exec "$AGENT_EVAL_PYTHON" -I "$GITHUB_ACTION_PATH/../entrypoint.py"
      env:
        AGENT_EVAL_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_GITHUB-TOKEN: ${{ inputs.github-token }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_HEAD: ${{ inputs.head }}
        INPUT_ALL: ${{ inputs.all }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_CHECK-NAME: ${{ inputs.check-name }}
        INPUT_REPORT-DIR: ${{ inputs.report-dir }}
        INPUT_CACHE-DIR: ${{ inputs.cache-dir }}
        INPUT_REMEMBER: ${{ inputs.remember }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_MERGE: ${{ inputs.merge }}
        INPUT_COMPARE: ${{ inputs.compare }}
        INPUT_ISSUE: ${{ inputs.issue }}
        INPUT_PULL-REQUEST: ${{ inputs.pull-request }}
        INPUT_REVIEWED-COMMIT: ${{ inputs.reviewed-commit }}
        INPUT_RERUN: ${{ inputs.rerun }}
