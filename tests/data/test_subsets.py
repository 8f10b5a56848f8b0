import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from robustpath.data.subsets import stratified_order, subset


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
    whole = subset(store, "test", 0)
    assert sorted(whole) == store.rows("test").tolist()
    assert subset(store, "test", 0, 9).tolist() == whole[:9].tolist()
    assert sorted(store.labels[whole[:9]]) == list(range(9))
    assert subset(store, "test", 0, 1000).tolist() == whole.tolist() != subset(store, "test", 1).tolist()
