import functools
import gc
import os
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

# Tests run side by side, one on each core, so a library's own threads would only wait.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=600
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
pytest.register_assert_rewrite("helpers", "oracle")


@pytest.fixture(autouse=True)
def no_data_root(monkeypatch):
    monkeypatch.delenv("MINERL_DATA_ROOT", raising=False)


@pytest.fixture(autouse=True, scope="session")
def no_waiting_for_the_disk():
    """No test cuts the power. The commands that tests start as processes do flush."""
    with mock.patch("os.fsync", os.fstat):
        yield


@pytest.fixture(scope="session")
def real():
    """Published recordings, which the repository may not hold. docs/development.md lists them."""
    if not (folder := os.environ.get("DEMOPREP_REAL_DATA")):
        pytest.skip("DEMOPREP_REAL_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """Gives what `demoprep sample` writes with some flags. Most pages begin with the same."""
    from helpers import cli  # It must not be imported before its assertions are rewritten.

    @functools.cache
    def sample(*flags):
        folder = tmp_path_factory.mktemp("sample")
        assert cli("sample", folder, *flags).status == 0
        return folder

    return sample


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def source(tmp_path):
    """A MineRL root with three numbered recordings, named v3_run-0 to v3_run-2."""
    from helpers import write_minerl

    for episode, ticks in enumerate([30, 9, 21]):
        write_minerl(tmp_path / "src/MineRLTreechop-v0" / f"v3_run-{episode}", ticks, episode)
    return tmp_path / "src"


def pytest_collection_finish():
    """Spare the garbage collector its walks through all the modules that the tests import."""
    gc.collect()
    gc.freeze()


def pytest_sessionfinish(session):
    """In CI a skipped test is a missing install step, unless PyTorch is left out on purpose."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if not (reporter and os.environ.get("DEMOPREP_NO_SKIPS")):
        return
    skipped = reporter.stats.get("skipped", [])
    if os.environ.get("DEMOPREP_WITHOUT_TORCH"):
        skipped = [report for report in skipped if "import 'torch'" not in str(report.longrepr)]
    if skipped:
        reporter.write_line("\nDEMOPREP_NO_SKIPS is set, and tests were skipped")
        session.exitstatus = 1
