"""The shipped workflow, with this set-up's address and keys."""

import re
from collections.abc import Sequence
from importlib.resources import files

from agent_eval.authoring.init.address import PLACEHOLDER, Address

_KEY_LINE = re.compile(r"^( *)ANTHROPIC_API_KEY: .*\n", re.MULTILINE)
_PIN_IT = "      # Pin this to a full commit SHA too.\n"
_UNPINNED = " # zizmor: ignore[unpinned-uses]"
_ALLOW_SANDBOX = """\
      # Codex's sandbox needs user namespaces, which Ubuntu restricts and a container action lacks.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
"""


def workflow_text(address: Address, key_names: Sequence[str], *, for_codex: bool) -> str:
    text = files(__package__).joinpath("workflow.yml").read_text("utf-8")
    text = _KEY_LINE.sub(
        lambda line: "".join(f"{line[1]}{key}: ${{{{ secrets.{key} }}}}\n" for key in key_names), text
    )
    if not key_names:
        text = text.replace("        env:\n", "")
    if for_codex:
        text = text.replace(_PIN_IT, _ALLOW_SANDBOX + _PIN_IT)
        address = address._replace(repository=f"{address.repository}/runner")
    if address.is_pinned:
        text = text.replace(_PIN_IT, "").replace(_UNPINNED, "")
    return text.replace(str(PLACEHOLDER), str(address))
