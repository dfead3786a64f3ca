name: Agent Eval
description: Runs the same cases against an AI agent before and after a pull request, and decides whether it may merge.
branding:
  icon: check-circle
  color: green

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
  evaluated:
    description: "`true` if cases ran, otherwise `false`."
  report:
    description: The JSON report's path, relative to the workspace.
  report-dir:
    description: The folder that holds the report in every format, relative to the workspace.

runs:
  using: docker
  image: Dockerfile
