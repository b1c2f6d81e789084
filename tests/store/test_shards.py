import sqlite3

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fer_core.store import memo
from fer_core.store.disk import DiskCache, cache_folder
from fer_core.store.shards import Chunk, count_cached, joined, read_rows, write_rows

IDS = np.array([9, 4, 4, 7, 2**63 + 5, 1, 8, 3, 6], np.uint64)  # two images are the same


def chunk_of(rows):
    shards, counts = np.unique(np.array(rows) // 3, return_counts=True)
    return Chunk(IDS[rows], tuple(zip(map(str, shards), counts.tolist(), strict=True)))


def computed(ids):
    """Pixels as a worker gives them: with one channel if all are grey, which the even ones are."""
    rows = np.array([[[id_ % 100 + (id_ % 2) * channel for channel in range(3)]] for id_ in ids.tolist()], np.uint8)
    return {"ids": ids, "rows": rows if (ids % 2).any() else rows[..., :1], "seconds": np.ones(len(ids))}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sets(st.integers(0, 8), min_size=1).map(sorted), min_size=1, max_size=4))
def test_any_series_of_subsets_computes_each_image_once_and_reads_its_own_rows(tmp_path_factory, subsets):
    disk, done = DiskCache(tmp_path_factory.mktemp("cache")), set()
    for chunk in map(chunk_of, subsets):
        pieces = read_rows(disk, "step", chunk)
        known = {id_ for piece in pieces for id_ in piece["ids"].tolist()}
        assert known == done & set(chunk.ids.tolist())
        assert count_cached(disk, "step", chunk) == sum(id_ in done for id_ in chunk.ids.tolist())
        if len(lacking := chunk.ids[[id_ not in known for id_ in chunk.ids.tolist()]]):
            pieces.append(computed(lacking))
            write_rows(disk, "step", chunk, pieces[-1])
        done |= set(chunk.ids.tolist())
        assert (joined(pieces, chunk.ids)["rows"] == computed(chunk.ids)["rows"]).all()


def test_a_memo_that_is_locked_is_passed_over_and_kept(monkeypatch):
    monkeypatch.setattr(memo, "LOCK_SECONDS", 0.01)
    memo.remember({"face": b"1"})
    other = sqlite3.connect(cache_folder() / "memo.db")
    other.execute("BEGIN EXCLUSIVE")
    memo.remember({"face": b"2"})
    assert memo.recall(["face"]) == {}
    other.close()
    assert memo.recall(["face"]) == {"face": b"1"}
