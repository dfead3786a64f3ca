"""The release workflow's own steps, with a real registry and git remote, on an image of one file."""

import json
import os
import re
import shutil
import subprocess
import time

import httpx
import pytest
import yaml

from tests.image.engines import must
from tests.support.project import ROOT

pytestmark = pytest.mark.image

STEPS = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())["jobs"]["release"]["steps"]
ACTION = (ROOT / "action.yml").read_text()
PASSWORD, PASSWORD_HASH = "invented", "$2b$04$aaaaaaaaaaaaaaaaaaaaaeBnh5K2UM7Mn3LN8pHUOvdBopqmWRXfe"
FILES = {
    "Dockerfile": "FROM scratch\nCOPY action.yml /\n",
    "agent_eval/__init__.py": '__version__ = "1.2.3"\n',
    "CHANGELOG.md": "# Changelog\n\n## 1.2.3\n",
    # A release's own commit already holds a digest.
    "action.yml": re.sub(r"(?m)^  image: docker://.*", "  image: Dockerfile", ACTION),
}


@pytest.fixture
def registry(tmp_path, request):
    """Its address. With the parameter `private`, it wants a login."""
    config = {"version": 0.1, "storage": {"inmemory": {}}, "http": {"addr": "127.0.0.1:0"}}
    if getattr(request, "param", None) == "private":
        (tmp_path / "users").write_text(f"maintainer:{PASSWORD_HASH}\n")
        config["auth"] = {"htpasswd": {"realm": "test", "path": str(tmp_path / "users")}}
    (tmp_path / "registry.yml").write_text(yaml.safe_dump(config))
    log = tmp_path / "registry.log"
    command = ["docker-registry", "serve", tmp_path / "registry.yml"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + 60
            while not (found := re.search(r'listening on (127\.0\.0\.1:\d+)"', log.read_text())):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield found[1]
        finally:
            server.kill()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Repository:
    def __init__(self, folder, registry, files=None):
        self.folder, self.registry, self.origin = folder, registry, folder / "origin.git"
        source = folder / "source"
        write(source, FILES | (files or {}))
        (source / ".github").mkdir()
        shutil.copy(ROOT / ".github/release.sh", source / ".github")
        git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@localhost"]
        must(*git, "init", "--initial-branch=main")
        must(*git, "add", ".")
        must(*git, "commit", "--no-gpg-sign", "--message=Start")
        must("git", "clone", "--bare", source, self.origin)
        self.start = self.git("rev-parse", "main")

    def git(self, *arguments):
        return must("git", "--git-dir", self.origin, *arguments)

    def get(self, path):
        accept = ", ".join(f"application/vnd.oci.image.{kind}.v1+json" for kind in ("index", "manifest"))
        url = f"http://{self.registry}/v2/acme/agent-eval/{path}"
        return httpx.get(url, headers={"accept": accept}, trust_env=False, timeout=60)

    def release(self, ref="refs/heads/main"):
        """Runs the job on a new runner. Gives the log of the step that failed, if one did."""
        home = self.folder / "runner"
        shutil.rmtree(home, ignore_errors=True)
        storage = f'[storage]\ndriver = "vfs"\ngraphroot = "{home}/store"\nrunroot = "{home}/run"\n'
        plain_http = f'[[registry]]\nlocation = "{self.registry}"\ninsecure = true\n'
        write(home, {"storage.conf": storage, ".config/containers/registries.conf": plain_http, "output": ""})
        must("git", "clone", "--depth=1", self.origin.as_uri(), home / "work")
        env = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "BUILDAH_ISOLATION": "chroot",
            "CONTAINERS_STORAGE_CONF": home / "storage.conf",
            "REGISTRY": self.registry,
            "RUNNER_TEMP": home,
            "GITHUB_ACTOR": "maintainer",
            "GITHUB_OUTPUT": home / "output",
            "GITHUB_REF": ref,
            "GITHUB_REPOSITORY": "Acme/agent-eval",
            "GITHUB_SERVER_URL": "https://github.com",
            "GITHUB_SHA": self.start,
            "GITHUB_STEP_SUMMARY": home / "summary",
        }
        self.context = {"github.token": PASSWORD, "github.event.repository.default_branch": "main"}
        for step in (step for step in STEPS if "release.sh" in step.get("run", "")):
            done = subprocess.run(
                ["bash", "-ec", step["run"]],
                cwd=home / "work",
                env=env | {name: self.value(text) for name, text in step["env"].items()},
                capture_output=True,
                text=True,
                timeout=300,
            )
            if done.returncode:
                return f"{step['name']}: {done.stdout}{done.stderr}"
            for name, value in re.findall(r"(\w+)=(.*)", (home / "output").read_text()):
                self.context[f"steps.{step['id']}.outputs.{name}"] = value
            (home / "output").write_text("")
        return None

    def value(self, expression):
        return self.context[expression.strip("${} ")]


def test_the_tag_pins_an_image_for_both_architectures_and_never_moves(tmp_path, registry):
    repository = Repository(tmp_path, registry)

    assert repository.release() is None

    index = repository.get("manifests/1.2.3")
    image, digest = f"{registry}/acme/agent-eval", index.headers["docker-content-digest"]
    manifests = {each["platform"]["architecture"]: each["digest"] for each in index.json()["manifests"]}
    assert manifests.keys() == {"amd64", "arm64"}
    for architecture, each in manifests.items():
        manifest = repository.get(f"manifests/{each}").json()
        config = repository.get(f"blobs/{manifest['config']['digest']}").json()
        assert (config["os"], config["architecture"]) == ("linux", architecture)
        assert config["config"]["Labels"]["org.opencontainers.image.revision"] == repository.start

    pinned = yaml.safe_load(ACTION)
    pinned["runs"]["image"] = f"docker://{image}:1.2.3@{digest}"
    assert yaml.safe_load(repository.git("show", "v1.2.3:action.yml")) == pinned
    assert repository.git("diff", "--name-only", "main", "v1.2.3") == "action.yml"
    assert repository.git("rev-parse", "main", "v1.2.3^").split() == [repository.start] * 2
    commit = repository.git("rev-parse", "v1.2.3")
    assert f"Acme/agent-eval@{commit} # v1.2.3" in (tmp_path / "runner/summary").read_text()
    [signed] = [step["with"] for step in STEPS if step.get("uses", "").startswith("actions/attest@")]
    assert [repository.value(signed[key]) for key in ("subject-name", "subject-digest")] == [image, digest]

    assert "v1.2.3 is already released" in repository.release()
    assert repository.git("rev-parse", "v1.2.3") == commit
    assert repository.get("manifests/1.2.3").content == index.content


@pytest.mark.parametrize("registry", ["private"], indirect=True)
def test_an_image_that_runners_cannot_pull_gets_no_tag(tmp_path, registry):
    repository = Repository(tmp_path, registry)

    assert "Make the package public" in repository.release()
    assert repository.git("tag") == ""
    assert registry in json.loads((tmp_path / "runner/.docker/config.json").read_text())["auths"]


@pytest.mark.parametrize(
    ("files", "branch", "error"),
    [
        (
            {"CHANGELOG.md": "## Unreleased\n## 1.2.30\n### 1.2.3\n## 1-2-3\n"},
            "main",
            "no section '## 1.2.3'",
        ),
        ({"agent_eval/__init__.py": '__version__ = "1.2"\n'}, "main", "MAJOR.MINOR.PATCH"),
        ({"action.yml": "runs:\n  image: docker://other\n"}, "main", "for the digest to replace"),
        ({}, "topic", "not the default branch"),
        ({"Dockerfile": "FROM scratch\nCOPY missing /\n"}, "main", "Build and push the image: "),
    ],
)
def test_a_refused_release_publishes_nothing(tmp_path, registry, files, branch, error):
    repository = Repository(tmp_path, registry, files)

    assert error in repository.release(f"refs/heads/{branch}")
    assert repository.git("tag") == ""
    assert repository.get("manifests/1.2.3").status_code == 404


def test_each_architecture_is_built_on_its_own_base(tmp_path, registry):
    marked = "FROM scratch\nARG TARGETARCH\nCOPY action.yml /$TARGETARCH\n"
    base = Repository(tmp_path / "base", registry, {"Dockerfile": marked})
    on_base = {
        "Dockerfile": f"ARG BASE={registry}/acme/agent-eval:1.2.3\nFROM ${{BASE}}\nCOPY CHANGELOG.md /\n",
        "agent_eval/__init__.py": '__version__ = "1.2.4"\n',
        "CHANGELOG.md": "## 1.2.4 (with a date)\r\n",
    }

    def first_layers(version):
        return {
            each["platform"]["architecture"]: base.get(f"manifests/{each['digest']}").json()["layers"][0][
                "digest"
            ]
            for each in base.get(f"manifests/{version}").json()["manifests"]
        }

    assert base.release() is None
    assert Repository(tmp_path / "next", registry, on_base).release() is None
    layers = first_layers("1.2.3")
    assert layers["amd64"] != layers["arm64"]
    assert first_layers("1.2.4") == layers
