"""Puts GitHub's OpenAPI description in .cache/, for `pytest -m openapi`. Needs npm."""

import subprocess
import tarfile
import tempfile
from pathlib import Path

VERSION = "24.0.0"
DESCRIPTION = Path(__file__).resolve().parents[2] / ".cache" / f"github-openapi-{VERSION}.json"


def fetch():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "--silent", f"@octokit/openapi@{VERSION}"], cwd=folder, check=True)
        with tarfile.open(next(Path(folder).glob("*.tgz")), "r|gz") as package:
            member = next(item for item in package if item.name == "package/generated/api.github.com.json")
            content = package.extractfile(member).read()
    DESCRIPTION.parent.mkdir(exist_ok=True)
    DESCRIPTION.write_bytes(content)


if __name__ == "__main__" and not DESCRIPTION.exists():
    fetch()
