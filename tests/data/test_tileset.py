import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from robustpath.data.tileset import stratified_order


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=9), st.integers(0, 99))
def test_every_prefix_keeps_the_proportions(counts, seed):
    labels = np.repeat(range(len(counts)), counts)
    order = stratified_order(labels, seed)
    assert sorted(order) == list(range(len(labels)))
    shares = np.array(counts) / len(labels)
    taken = np.eye(len(counts))[labels[order]].cumsum(axis=0)
    due = np.outer(np.arange(1, len(labels) + 1), shares)
    assert (np.abs(taken - due) <= (1 + len(counts) * shares) / 2 + 1e-9).all()  # each class rounds by half a tile


def test_subsets_are_seeded_nest_and_stay_in_their_split(fetched):
    store = fetched(slides=3, tiles_per_slide=36)
    whole = store.split("test").shuffled(0)
    rows = whole.index.index.tolist()
    assert sorted(rows) == store.rows("test").tolist()
    assert np.array_equal(whole.first(9).tiles[:], store.tiles[rows[:9]])
    assert sorted(whole.first(9).labels) == list(range(9))
    assert whole.first(1000).index.index.tolist() == rows != store.split("test").shuffled(1).index.index.tolist()
