import os
import shutil

import numpy as np
import pytest

from fer_core.store import memo
from fer_core.store.disk import DiskCache, cache_folder
from fer_core.store.keys import digest
from tests.support import fer

VALUE = {"rows": np.arange(250, dtype=np.float32)}


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:-300] + b"\xff" + b[-299:], lambda b: b"x" + b[1:]]
)
def test_a_damaged_entry_is_recomputed(tmp_path, damage):
    cache = DiskCache(tmp_path)
    cache.put("key", VALUE)
    assert np.array_equal(cache.once("key", pytest.fail)["rows"], VALUE["rows"])
    (cache.folder / "key").write_bytes(damage((cache.folder / "key").read_bytes()))
    assert cache.once("key", lambda: {"rows": np.ones(1)})["rows"].tolist() == [1]


def test_an_entry_under_the_wrong_name_isnt_used(tmp_path):
    cache = DiskCache(tmp_path)
    cache.put("key", VALUE)
    shutil.copy(cache.folder / "key", cache.folder / "other")
    assert cache.get("other") is None


def test_the_cache_keeps_to_its_limit_and_drops_the_least_recently_used(tmp_path):
    cache = DiskCache(tmp_path, limit=10_000)
    for number in range(30):
        cache.put(str(number), VALUE)
        os.utime(cache.folder / str(number), (number, number))
        assert cache.get("0") is not None
        assert sum(stat.st_size for _, stat in cache.entries()) <= 10_000
    assert ("29" in cache, "1" in cache) == (True, False)


def test_a_damaged_memo_is_started_again():
    memo.remember({"a": b"1"})
    assert memo.recall(["a", "b"]) == {"a": b"1"}
    (cache_folder() / "memo.db").write_bytes(b"junk" * 1000)
    assert memo.recall(["a"]) == {}
    memo.remember({"a": b"2"})
    assert memo.recall(["a"]) == {"a": b"2"}


def test_a_key_doesnt_round_floats():
    assert digest(0.1 + 0.2) != digest(0.3)


def test_fer_cache_shows_and_clears(tmp_path):
    DiskCache(tmp_path / "cache").put("pixels-1", VALUE)
    env = {"FER_HOME": tmp_path, "FER_CACHE_GB": 3}
    shown = fer("cache", env=env).stdout
    assert "of 3 GB" in shown and "pixels" in shown
    fer("cache", "--clear", env=env)
    assert "pixels" not in fer("cache", env=env).stdout
