"""How Claude Code reaches its model without an API key: through a subscription, Bedrock or Vertex AI."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from agent_eval.agents.programs.settings import ProgramSettings, SignIn
from agent_eval.core.errors import FatalError
from agent_eval.runtime.environment import without_github_token
from agent_eval.runtime.session import Session

TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_TOKEN_PREFIX = "sk-ant-oat"
_TOKEN_HOSTS = (None, "api.anthropic.com", "localhost", "127.0.0.1", "::1")
_GOOGLE_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
# They map aliases to models. ANTHROPIC_MODEL is left out, as it would override the project's model.
_ALIASES = r"ANTHROPIC_(DEFAULT_[A-Z]+|SMALL_FAST)_MODEL\w*"


class Cloud(NamedTuple):
    title: str
    switch: str
    """Claude Code's own variable for choosing it."""
    server: str
    """One name for the servers of all its regions."""
    address: str
    """The variable for another server."""
    passed: str
    """A regex for the variables that Claude Code and the cloud's SDK read."""


CLOUDS = (
    Cloud(
        "Amazon Bedrock",
        "CLAUDE_CODE_USE_BEDROCK",
        "https://bedrock-runtime.amazonaws.com",
        "ANTHROPIC_BEDROCK_BASE_URL",
        r"AWS_((DEFAULT_)?REGION|ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK|CA_BUNDLE"
        r"|WEB_IDENTITY_TOKEN_FILE|(ROLE|CONTAINER|EC2_METADATA|ENDPOINT)_\w+)"
        r"|ANTHROPIC_BEDROCK_\w+|CLAUDE_CODE_SKIP_BEDROCK_AUTH",
    ),
    Cloud(
        "Vertex AI",
        "CLAUDE_CODE_USE_VERTEX",
        "https://aiplatform.googleapis.com",
        "ANTHROPIC_VERTEX_BASE_URL",
        rf"{_GOOGLE_FILE}|GOOGLE_CLOUD_(QUOTA_)?PROJECT|GCLOUD_PROJECT|CLOUD_ML_REGION|VERTEX_REGION_\w+"
        r"|METADATA_SERVER_DETECTION|ANTHROPIC_VERTEX_\w+|CLAUDE_CODE_SKIP_VERTEX_AUTH",
    ),
)
SECRET_NAMES = (
    *(TOKEN, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
)


def to_cloud(settings: ProgramSettings, session: Session) -> SignIn | None:
    """A config that names a key or a server keeps to it, unless its `env` lists the cloud's variable."""
    is_open = not (settings.api_key_env or settings.base_url)
    chosen = [cloud for cloud in CLOUDS if _is_on(cloud.switch) and (is_open or cloud.switch in settings.env)]
    if not chosen:
        return None
    if len(chosen) > 1:
        raise FatalError(f"{' and '.join(cloud.switch for cloud in chosen)} are both set.", fix="Keep one.")
    cloud = chosen[0]
    wanted = re.compile(f"{cloud.passed}|{_ALIASES}")
    env = {name: value for name, value in without_github_token().items() if value and wanted.fullmatch(name)}
    for name in SECRET_NAMES:
        session.secrets.add(env.get(name))
    if _GOOGLE_FILE in env:
        env[_GOOGLE_FILE] = str(_google_file(Path(env[_GOOGLE_FILE]).absolute(), session))
    env |= {cloud.switch: "1"} | ({cloud.address: settings.base_url} if settings.base_url else {})
    fix = f"Check the credentials for {cloud.title}, and that they may call this model in this region."
    return SignIn(env, env.get(cloud.address, cloud.server), f"the {cloud.title} credentials", fix)


def to_subscription(settings: ProgramSettings, session: Session) -> SignIn | None:
    """As in Claude Code itself, an API key comes first."""
    name = (
        settings.key_name if settings.api_key_env or os.environ.get(settings.key_name, "").strip() else TOKEN
    )
    token = os.environ.get(name, "").strip()
    session.secrets.add(token)
    if not token or not (name == TOKEN or token.startswith(_TOKEN_PREFIX)):
        return None
    # The token opens a person's whole account, so another server gets it only if the config says so.
    is_named = settings.api_key_env or name in settings.env
    if not is_named and urlsplit(settings.base_url or "").hostname not in _TOKEN_HOSTS:
        return None
    fix = f"Make a new token with `claude setup-token`, and put it in {name}."
    return SignIn({TOKEN: token}, settings.address, name, fix)


def _is_on(name: str) -> bool:
    return os.environ.get(name, "").strip().lower() in ("1", "true", "yes", "on")


def _google_file(path: Path, session: Session) -> Path:
    """The agent can print this file, so its secrets are masked."""
    try:
        credentials = json.loads(path.read_bytes())
    except (OSError, ValueError):
        raise FatalError(
            f"{_GOOGLE_FILE} does not name a JSON file that can be read here.",
            fix="Set it to the path of the credentials file. In a container, keep that in the workspace.",
        ) from None
    session.secrets.add(json.dumps(credentials))
    return path
