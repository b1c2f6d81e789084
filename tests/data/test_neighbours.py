import numpy as np
import pytest

from fer_core.data.neighbours import NOWHERE, Index


def unit_rows(count, seed):
    rows = np.random.default_rng(seed).standard_normal((count, 32), np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_index_is_exact_and_never_answers_from_the_same_group(seed):
    rows, groups = unit_rows(300, seed), np.random.default_rng(seed).integers(0, 5, 300)
    found, _ = Index(rows).nearest(rows, 3, (groups, groups))
    assert np.array_equal(found, np.argsort(-np.where(groups[:, None] == groups, -9, rows @ rows.T))[:, :3])


def test_a_large_index_finds_nearly_every_close_neighbour():
    rows = unit_rows(10_000, 0)
    found, _ = Index(rows).nearest(rows + 0.4 * unit_rows(10_000, 1), 1)
    assert (found[:, 0] == np.arange(10_000)).mean() > 0.98


def test_missing_neighbours_are_marked_and_blank_rows_do_no_harm():
    assert Index(np.zeros((1, 4))).nearest(np.ones((1, 4)), 2)[1].tolist() == [[0, NOWHERE]]
    assert Index(np.zeros((3000, 4))).nearest(np.zeros((0, 4)), 2)[0].shape == (0, 2)
