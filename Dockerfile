# Except at a release, GitHub builds this in every job that uses the action, without a cache: each second counts.
ARG BASE=python:3.13-slim-trixie
FROM ${BASE}

COPY requirements.txt entrypoint.py /opt/agent-eval/
COPY agent_eval /opt/agent-eval/agent_eval
# pip and apt run side by side. A container runs once, so only the modules that most runs import are compiled.
RUN pip install --no-cache-dir --no-compile --no-deps --only-binary :all: --quiet \
        --disable-pip-version-check --root-user-action ignore -r /opt/agent-eval/requirements.txt \
    && PYTHONPATH=/opt/agent-eval python -c 'import agent_eval.github.action, agent_eval.run.evaluation' & \
    apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends git tini \
    && rm -rf /var/lib/apt/lists/* \
    && wait $!

# Node.js is left out: the first variable lets a run that needs it install Debian's.
# The second keeps root's files out of HOME, which is a folder of the runner's.
ENV AGENT_EVAL_IMAGE=1 XDG_CACHE_HOME=/var/cache

# The runner passes no --init, so tini reaps the orphans of an agent's processes. -s does so where it is not process 1.
# No shell in between, as dash drops inputs with a hyphen. -I keeps the pull request's files off sys.path.
ENTRYPOINT ["/usr/bin/tini", "-s", "--", "/usr/local/bin/python", "-I", "/opt/agent-eval/entrypoint.py"]
