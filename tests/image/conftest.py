import os
import time
from pathlib import Path

import pytest

from tests.image import engines
from tests.image.container import Image
from tests.support.fake_github import FakeGitHub


@pytest.fixture(scope="session")
def image():
    assert "AGENT_EVAL_DEV_CACHE" in os.environ, "Run `make test-image`."
    engine = engines.available(Path(os.environ["AGENT_EVAL_DEV_CACHE"]))
    started = time.monotonic()
    engine.build()
    seconds = time.monotonic() - started
    try:
        built = Image(engine)
        megabytes = int(built.shell("du -sx --bytes /").split()[0]) / 1e6
        print(f"\nImage: {megabytes:.0f} MB unpacked, built in {seconds:.0f} s ({engine.description})")
        yield built
    finally:
        engine.remove()


@pytest.fixture
def github():
    with FakeGitHub() as server:
        yield server
