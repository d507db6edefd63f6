"""Trouble with the cache of compiled code costs a compilation, and nothing else."""

import errno
import io
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from latentscore.compiled import decorators

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def is_found_in_the_cache(x=2):
    def triple(x):
        return 3 * x

    compiled = decorators.kernel(triple)
    assert compiled(x) == 3 * x
    return bool(compiled.stats.cache_hits)


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: (
            content[:200] + bytes(len(content) // 2) + content[200 + len(content) // 2 :]
        ),
    ],
    ids=["empty", "cut short", "zeroed inside"],
)
def test_a_damaged_cache_is_repaired(tmp_path, files, damage):
    assert not is_found_in_the_cache()
    (file,) = tmp_path.rglob(files)
    file.write_bytes(damage(file.read_bytes()))
    assert not is_found_in_the_cache()
    assert is_found_in_the_cache()


@pytest.mark.parametrize("step", ["_save_index", "_save_data"])
def test_a_full_disk(tmp_path, monkeypatch, step):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    # This leaves the code for whole numbers under the name that the next entry will get.
    assert not is_found_in_the_cache(2)
    next(tmp_path.rglob("*.nbi")).unlink()
    monkeypatch.setattr(IndexDataCacheFile, step, refuse)
    assert not is_found_in_the_cache(0.5)
    assert not is_found_in_the_cache(0.5)


def test_the_wait_is_explained_in_a_terminal_only(monkeypatch, capsys):
    def compile_something():
        def one():
            return 1

        one.__module__ = "latentscore.compiled.decorators"
        with numba.core.event.install_listener("numba:compile", decorators._Compilations()):
            numba.njit(one)()

    log, terminal = io.StringIO(), io.StringIO()
    terminal.isatty = lambda: True
    for stream in (None, log, terminal):
        monkeypatch.setattr(sys, "stderr", stream)
        compile_something()
    assert "compiling" in terminal.getvalue()
    assert log.getvalue() == capsys.readouterr().out == ""
