from collections import Counter

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from robustpath.data.splits import choose_splits, inseparable_units

SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["", *"abcdef"]), st.integers(0, 30)), min_size=1, max_size=15))
def test_units_are_what_groups_and_identical_pixels_link(tiles):
    units = inseparable_units([group for group, _ in tiles], [bytes([pixels]) for _, pixels in tiles])
    linked = np.array([[(a[0] != "" and a[0] == b[0]) or a[1] == b[1] for b in tiles] for a in tiles])
    np.testing.assert_array_equal(units[:, None] == units, np.linalg.matrix_power(linked, len(tiles)))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=9), min_size=3, max_size=8), st.integers(0, 9))
def test_units_stay_whole_and_no_split_is_empty(members, seed):
    units = np.repeat(range(len(members)), list(map(len, members)))
    splits = choose_splits([label for unit in members for label in unit], units, SHARES, seed)
    assert set(splits) == set(SHARES)
    assert len(set(zip(units, splits, strict=True))) == len(members)


def test_single_tiles_meet_the_shares_in_every_class_and_follow_the_seed():
    labels, units = ["a"] * 4000 + ["b"] * 20, np.arange(4020)
    splits = choose_splits(labels, units, SHARES, 0)
    assert Counter(splits[:4000]) == {"train": 2800, "val": 600, "test": 600}
    assert Counter(splits[4000:]) == {"train": 14, "val": 3, "test": 3}
    assert choose_splits(labels, units, SHARES, 0) == splits != choose_splits(labels, units, SHARES, 1)


def test_a_rare_class_reaches_train_then_test_then_val():
    labels = ["one"] + ["two"] * 2 + ["three"] * 3 + ["many"] * 20
    splits = choose_splits(labels, np.arange(len(labels)), SHARES, 0)
    assert [set(splits[:1]), set(splits[1:3]), set(splits[3:6])] == [{"train"}, {"train", "test"}, set(SHARES)]


def test_uneven_patients_come_close_to_the_shares():
    random = np.random.default_rng(0)
    units = np.repeat(range(40), random.integers(5, 200, 40))
    labels = np.where(random.random(len(units)) < random.random(40)[units], "a", "b")
    splits = np.array(choose_splits(labels, units, SHARES, 0))
    for split, share in SHARES.items():
        for label in "ab":
            assert abs(np.mean(splits[labels == label] == split) - share) < 0.02
