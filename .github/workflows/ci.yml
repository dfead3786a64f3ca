# Linted, and its `action` job's Docker steps are replayed by `make test-image`. It has not run on GitHub itself.
name: ci

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    name: make ${{ matrix.targets }} (Python ${{ matrix.python }})
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", targets: demo lint test test-slow test-openapi test-browser }
          - { python: "3.11", targets: test-install test-agents test-sdks test-image }
          - { python: "3.13", targets: demo test test-slow }
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ matrix.python }}
      - if: contains(matrix.targets, 'test-image')
        run: sudo apt-get update -qq && sudo apt-get install -qq buildah docker-registry skopeo
      - run: xargs make --keep-going <<<"$TARGETS"
        env:
          TARGETS: ${{ matrix.targets }}

  workflows:
    name: make lint-workflows
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: |
          "$CONDA/bin/conda" create --quiet --yes --prefix "$RUNNER_TEMP/lint" --override-channels --channel conda-forge actionlint
          make lint-workflows ACTIONLINT="$RUNNER_TEMP/lint/bin/actionlint"

  # The token may not write, so the example's red check is never posted on a real commit.
  action:
    name: The action goes red and green
    # The action runs no agent for a fork's pull request.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: .github/example-branches.sh
      - id: red
        name: An exception is added to the skill
        uses: ./ # zizmor: ignore[self-repository] actionlint does not know `$/`
        continue-on-error: true
        with:
          base: example/base
          head: example/exception
          comment: "false"
          report-dir: agent-eval-report/red
      - id: green
        name: A typo is fixed
        uses: ./ # zizmor: ignore[self-repository] actionlint does not know `$/`
        with:
          base: example/base
          head: example/typo
          comment: "false"
          report-dir: agent-eval-report/green
      - id: runner
        name: The same exception, judged by the composite action
        uses: ./runner # zizmor: ignore[self-repository] actionlint does not know `$/`
        continue-on-error: true
        with:
          base: example/base
          head: example/exception
          comment: "false"
          report-dir: runner-report
      - name: All were evaluated, and only the exception failed
        run: |
          echo "red: $RED; green: $GREEN; runner: $RUNNER"
          test "$RED" = "failure fail true"
          test "$GREEN" = "success pass true"
          test "$RUNNER" = "failure fail true"
        env:
          RED: ${{ steps.red.outcome }} ${{ steps.red.outputs.verdict }} ${{ steps.red.outputs.evaluated }}
          GREEN: ${{ steps.green.outcome }} ${{ steps.green.outputs.verdict }} ${{ steps.green.outputs.evaluated }}
          RUNNER: ${{ steps.runner.outcome }} ${{ steps.runner.outputs.verdict }} ${{ steps.runner.outputs.evaluated }}
