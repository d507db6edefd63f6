import gc
import os
from pathlib import Path

import locket
import pytest
from hypothesis import HealthCheck, settings

IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
if IS_WORKER:  # Each has one core. BLAS reads this when numpy is imported.
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# One worker starts on the file that compiles every kernel, and the others on tests that need few.
# The longest files follow, so that no worker is left with one at the end.
FIRST = ("every_pair/", "data/", "test_imports", "test_docs", "models/", "test_dask", "groups/")

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=1500)
settings.load_profile("quick")


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would go by the number of tests in a file


def pytest_collection_modifyitems(items):
    def turn(item):
        name = item.nodeid.removeprefix("tests/")
        return next((k for k, start in enumerate(FIRST) if name.startswith(start)), len(FIRST))

    items.sort(key=turn)


def pytest_sessionstart():
    gc.set_threshold(50_000)  # the default spends a twentieth of the run on collections


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=IS_WORKER)
def compile_once(tmp_path_factory):
    """A worker waits for a kernel that another is compiling, and then finds it in the cache."""
    from numba.core.dispatcher import Dispatcher

    from latentscore.compiled.cache import ForgivingCache

    folder, compile_alone = tmp_path_factory.getbasetemp().parent, Dispatcher.compile

    def compile_in_turn(kernel, signature):
        if not isinstance(kernel._cache, ForgivingCache):
            return compile_alone(kernel, signature)
        with locket.lock_file(folder / f"{kernel.__name__}.lock"):
            return compile_alone(kernel, signature)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dispatcher, "compile", compile_in_turn)
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets and reference results, which the repository may not hold."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the third-party data sets in ../shared")
    return folder
