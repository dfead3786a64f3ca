#!/usr/bin/env bash
# Installs the pinned requirements into an environment of their own, which is never activated.
set -euo pipefail

fail() {
    echo "::error::Nothing was evaluated. $1"
    exit 2
}

# The runner's tool cache comes first, as the job's own Python may be one that the pins have no wheels for.
find_python() {
    local python
    for python in "${RUNNER_TOOL_CACHE:-}"/Python/3.{13,12,11}.*/*/bin/python3 python3.{13,12,11} python3; do
        if "$python" -I -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

[[ $RUNNER_OS != Windows ]] || fail "agent-eval does not run on Windows. Use a Linux runner."
requirements=$(cd "$(dirname "$0")/.." && pwd)/requirements.txt
venv=$(mktemp -d "$RUNNER_TEMP/agent-eval-XXXXXX")
# Away from the checkout, whose .python-version is the pull request's to choose.
cd "$venv"

python=$(find_python) || fail "Python 3.11 or newer, with venv, was not found. Add actions/setup-python before this step."
"$python" -I -m venv "$venv"
# The job's index, proxy and certificates hold. What it asks of its own packages does not.
unset PIP_CONSTRAINT PIP_NO_BINARY PIP_PREFIX PIP_PYTHON PIP_REQUIRE_HASHES PIP_ROOT PIP_TARGET
bin/python -I -m pip install --no-user --no-compile --no-deps --only-binary :all: --quiet \
    --disable-pip-version-check --requirement "$requirements" ||
    fail "pip could not install agent-eval's requirements. Its reason is above."

echo "python=$venv/bin/python" >>"$GITHUB_OUTPUT"
