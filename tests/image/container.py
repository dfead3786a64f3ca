"""Runs a prepared job in the built image, with the runner's folders and owners."""

import os
from dataclasses import dataclass

from tests.image.engines import Buildah, Docker, must

WORKSPACE, HOME = "/github/workspace", "/github/home"
RUNNER_USER = "1001:1001"


@dataclass
class Image:
    engine: Buildah | Docker

    def shell(self, script):
        done = self.engine.run("bash", "-c", script, env={}, mounts={}, cwd="/")
        assert done.returncode == 0, done.stdout
        return done.stdout

    def start(self, job, mounts=None):
        """Like `Job.start`. `mounts` maps further folders to their places in the container."""
        home = job.folder / "home"
        home.mkdir(exist_ok=True)
        # The git server is only a folder here, so git must trust it. The workspace gets no such help.
        (home / ".gitconfig").write_text(f"[safe]\ndirectory = {job.origin}\n")
        if os.geteuid() == 0:
            must("chown", "-R", RUNNER_USER, job.folder)
        done = self.engine.run(
            env=job.env | {"GITHUB_WORKSPACE": WORKSPACE, "HOME": HOME},
            mounts={job.folder: job.folder, job.workspace: WORKSPACE, home: HOME} | (mounts or {}),
            cwd=WORKSPACE,
        )
        return job.outcome(done.returncode, done.stdout)
