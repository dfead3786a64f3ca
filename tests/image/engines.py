"""Builds the real Dockerfile and runs it, with Docker where an engine answers and with buildah otherwise."""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

from tests.support.project import ROOT

RECIPE = Path(__file__).with_name("stand_in_base.sh")
STAND_IN = f"localhost/stand-in-base:{hashlib.sha256(RECIPE.read_bytes()).hexdigest()[:12]}"
PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"


def call(*command):
    return subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
    )


def must(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def options(env, mounts):
    variables = [f"--env={name}={value}" for name, value in env.items()]
    return variables + [f"--volume={outside}:{inside}" for outside, inside in mounts.items()]


class Docker:
    description = "Docker, on the official base"

    def __init__(self):
        self.tag = f"agent-eval-test:{uuid.uuid4().hex}"

    def build(self):
        must("docker", "build", "--no-cache", "--tag", self.tag, ROOT)

    def run(self, *command, env, mounts, cwd):
        """Runs `command`, or else the image's entry point, on the host's network."""
        start = ["--entrypoint", command[0], self.tag, *command[1:]] if command else [self.tag]
        return call(
            "docker", "run", "--rm", "--network=host", "--workdir", cwd, *options(env, mounts), *start
        )

    def remove(self):
        call("docker", "rmi", self.tag)


class Buildah:
    description = "buildah, on a stand-in base"

    def __init__(self, cache):
        self.tag = f"localhost/agent-eval-test:{uuid.uuid4().hex}"
        self.buildah = [
            "buildah",
            "--root",
            cache / "store",
            "--runroot",
            cache / "run",
            "--storage-driver=vfs",
        ]
        if call(*self.buildah, "inspect", "--type=image", STAND_IN).returncode:
            self.make_base()

    def make_base(self):
        container = must(*self.buildah, "from", "scratch")
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder, "root")
            must(RECIPE, root)
            if "PIP_CERT" in os.environ:
                shutil.copy(os.environ["PIP_CERT"], root / "etc/pip.crt")
                (root / "etc/pip.conf").write_text("[global]\ncert = /etc/pip.crt\n")
            must(*self.buildah, "add", container, root, "/")
        must(*self.buildah, "config", f"--env=PATH={PATH}", container)
        must(*self.buildah, "commit", "--rm", container, STAND_IN)

    def build(self):
        how = ["--isolation=chroot", "--pull-never", f"--build-arg=BASE={STAND_IN}"]
        must(*self.buildah, "bud", *how, "--tag", self.tag, ROOT)

    def run(self, *command, env, mounts, cwd):
        """Runs `command`, or else the image's entry point, on the host's network."""
        image = json.loads(must(*self.buildah, "inspect", "--type=image", self.tag))
        command = command or image["OCIv1"]["config"]["Entrypoint"]
        container = must(*self.buildah, "from", "--pull-never", self.tag)
        try:
            how = ["--isolation=chroot", "--workingdir", cwd, *options(env, mounts)]
            return call(*self.buildah, "run", *how, container, "--", *command)
        finally:
            must(*self.buildah, "rm", container)

    def remove(self):
        call(*self.buildah, "rmi", self.tag)


def available(cache):
    if shutil.which("docker") and call("docker", "info").returncode == 0:
        return Docker()
    ready = os.geteuid() == 0 and shutil.which("buildah") and shutil.which("mmdebstrap")
    assert ready, "No Docker engine answers. Start one, or run as root with buildah and mmdebstrap."
    return Buildah(cache / "buildah")
