import gc

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support.project import Project  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    # The collector would search all modules and test items again and again.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
