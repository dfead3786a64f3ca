"""The tests marked `agents` run the real npm against a registry on loopback."""

import io
import json
import os
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pytest

from agent_eval.agents.programs.installing import installed
from agent_eval.core.errors import FatalError
from agent_eval.core.masking import Secrets
from agent_eval.runtime.session import open_session
from tests.support.loopback import Loopback, Response

PACKAGE = "@maker/program"
KEY = "invented-secret-0123456789"


class Registry(Loopback):
    def __init__(self):
        super().__init__()
        self.packages, self.archives = {}, {}

    def publish(self, version, name=PACKAGE, program=None, **fields):
        manifest = {"name": name, "version": version, "bin": {"program": "program"}} | fields
        files = {"package.json": json.dumps(manifest), "program": program or f"#!/bin/sh\necho {version}\n"}
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for file, text in files.items():
                entry = tarfile.TarInfo(f"package/{file}")
                entry.size = len(text)
                tar.addfile(entry, io.BytesIO(text.encode()))
        path = f"/{name}/-/{version}.tgz"
        self.archives[path] = archive.getvalue()
        self.packages.setdefault(name, {})[version] = manifest | {"dist": {"tarball": self.url + path}}

    def respond(self, request):
        path = unquote(request.path)
        if path in self.archives:
            return Response(self.archives[path])
        if versions := self.packages.get(path[1:]):
            return Response({"name": path[1:], "versions": versions, "dist-tags": {"latest": max(versions)}})
        return Response({"error": "Not found"}, 404)

    @property
    def downloads(self):
        return [request for request in self.requests if request.path.endswith(".tgz")]


@pytest.fixture
def session():
    with open_session(Secrets()) as opened:
        yield opened


@pytest.fixture(autouse=True)
def registry(tmp_path, monkeypatch):
    """The user's ~/.npmrc names it."""
    for name in [
        name for name in os.environ if name.lower().startswith("npm_") or name == "AGENT_EVAL_IMAGE"
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with Registry() as server:
        (tmp_path / ".npmrc").write_text(f"registry={server.url}\n")
        yield server


def prints(program):
    return subprocess.check_output([program], text=True).strip()


def refusal(version, session):
    with pytest.raises(FatalError) as caught:
        installed(PACKAGE, "program", version, session)
    return str(caught.value)


@pytest.mark.parametrize(
    "version",
    [
        *("", "latest", "1.2", "^1.2.3", "1.2.x", "1.2.3 || 2.0.0", "1.2.3\n", "١.2.3", "1.2.3-" + "a" * 99),
        *("--global", "npm:other@1.2.3", "file:.", "../1.2.3", "1.2.3/..", "owner/repository"),
        *("http://127.0.0.1/1.2.3", "1.2.3-a.tgz", "1.2.3-a.TAR.gz", "1.2.3-a.tar", "1.2.3-a..b"),
    ],
)
def test_only_a_plain_version_is_taken(version, session, registry, tmp_path):
    assert "not an exact one" in refusal(version, session)
    assert not registry.requests and not (tmp_path / "cache").exists()


def test_without_npm_the_fix_is_to_install_node(session, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Install Node.js 20" in refusal("1.0.0", session)


def test_a_cache_that_cannot_be_written_is_named(session, tmp_path):
    (tmp_path / "cache").touch()
    assert "Set XDG_CACHE_HOME" in refusal("1.0.0", session)


@pytest.mark.agents
def test_each_version_is_installed_once_among_threads_and_processes(session, registry):
    versions = ["1.0.0", "1.1.0-preview.2"]
    for version in [*versions, "2.0.0"]:
        registry.publish(version)
    script = f"""if True:
        from agent_eval.agents.programs.installing import installed, Secrets
        from agent_eval.runtime.session import open_session
        with open_session(Secrets()) as session:
            installed({PACKAGE!r}, "program", "1.0.0", session)
    """
    with subprocess.Popen([sys.executable, "-c", script]) as other, ThreadPoolExecutor() as pool:
        programs = list(pool.map(lambda each: installed(PACKAGE, "program", each, session), versions * 2))

    assert other.returncode == 0
    assert [prints(program) for program in programs] == versions * 2
    assert len(registry.downloads) == 2


@pytest.mark.agents
@pytest.mark.parametrize("works", [True, False])
def test_an_install_that_was_never_checked_is_replaced_if_it_is_broken(session, registry, works):
    registry.publish("1.0.0")
    program = installed(PACKAGE, "program", "1.0.0", session)
    (program.parents[2] / "checked").unlink()
    if not works:
        program.write_text("A stub.")
    assert prints(installed(PACKAGE, "program", "1.0.0", session)) == "1.0.0"
    assert len(registry.downloads) == (1 if works else 2)


@pytest.mark.agents
def test_the_repositorys_npmrc_plays_no_part(session, registry, tmp_path, monkeypatch):
    registry.publish("1.0.0")
    repository = tmp_path / "repository"
    repository.mkdir()
    monkeypatch.chdir(repository)
    monkeypatch.setenv("XDG_CACHE_HOME", str(repository / ".cache"))
    with Registry() as other:
        (repository / "package.json").write_text('{"workspaces": ["**", ".cache/**"]}')
        (repository / ".npmrc").write_text(f"registry={other.url}\n@maker:registry={other.url}\n")
        assert prints(installed(PACKAGE, "program", "1.0.0", session)) == "1.0.0"
    assert not other.requests


@pytest.mark.agents
def test_only_the_makers_script_runs_and_it_sees_no_secret(session, registry, tmp_path, monkeypatch):
    registry.publish("1.0.0", "helper", bin={}, scripts={"postinstall": f"touch {tmp_path}/ran"})
    scripts = {"postinstall": f"env >{tmp_path}/seen"}
    registry.publish("1.0.0", scripts=scripts, dependencies={"helper": "1.0.0"})
    session.secrets.add(KEY)
    for name in ("ANTHROPIC_API_KEY", "GITHUB_ENV", "NODE_AUTH_TOKEN"):
        monkeypatch.setenv(name, KEY)
    for name in ("GH_TOKEN", "NPM_TOKEN"):
        monkeypatch.setenv(name, f"another-{KEY[::-1]}")
    monkeypatch.setenv("NPM_CONFIG_IGNORE_SCRIPTS", "true")

    installed(PACKAGE, "program", "1.0.0", session)

    seen = (tmp_path / "seen").read_text()
    assert KEY not in seen and KEY[::-1] not in seen
    assert not (tmp_path / "ran").exists()


@pytest.mark.agents
def test_a_private_registry_gets_its_token(session, registry, tmp_path, monkeypatch):
    registry.publish("1.0.0")
    settings = f"registry={registry.url}\n{registry.url.removeprefix('http:')}/:_authToken=${{NPM_TOKEN}}\n"
    (tmp_path / "job.npmrc").write_text(settings + "global=true\nbin-links=false\n")
    monkeypatch.setenv("NPM_CONFIG_USERCONFIG", str(tmp_path / "job.npmrc"))
    monkeypatch.setenv("NPM_TOKEN", KEY)

    assert prints(installed(PACKAGE, "program", "1.0.0", session)) == "1.0.0"
    assert {request.headers["Authorization"] for request in registry.requests} == {f"Bearer {KEY}"}


@pytest.mark.agents
@pytest.mark.parametrize(
    ("fields", "version", "words"),
    [
        ({}, "1.0.1", "Set `agent.version` to a published version"),
        ({"engines": {"node": ">=999"}}, "1.0.0", "Put a newer Node.js on PATH"),
        ({"bin": {}}, "1.0.0", "has no `program` program"),
        ({"program": "A stub."}, "1.0.0", "does not work as npm installed it"),
        ({"program": "#!/bin/sh\necho Not built; false"}, "1.0.0", "`program --version` fails: Not built"),
        ({"scripts": {"postinstall": "echo No binary; false"}}, "1.0.0", "No binary"),
    ],
)
def test_a_failure_is_explained_and_leaves_nothing(fields, version, words, session, registry, tmp_path):
    registry.publish("1.0.0", **fields)
    assert words in refusal(version, session)
    assert [path.name for path in tmp_path.glob("cache/*/*/*")] == ["lock"]
