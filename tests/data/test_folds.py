import pytest

from robustpath.config.data import Data
from robustpath.data.collection import Entry
from robustpath.data.folds import with_fold_as_test
from robustpath.errors import UserError

ENTRIES = [Entry(str(n), "ab"[n % 2], f"{n // 6 + 1:02}", "test" if n < 6 else "train") for n in range(60)]
HASHES = [bytes([n]) for n in range(60)]


def groups_tested(folds, fold, entries=ENTRIES, hashes=HASHES):
    found = with_fold_as_test(entries, hashes, Data(folds=folds, fold=fold), 0)
    tested = {entry.group for entry in found if entry.split == "test"}
    assert tested.isdisjoint(entry.group for entry in found if entry.split == "train")
    return sorted(tested)


def test_each_group_is_tested_once_in_folds_of_equal_size():
    folds = [groups_tested(5, fold) for fold in range(1, 6)]
    assert sorted(group for fold in folds for group in fold) == sorted({entry.group for entry in ENTRIES})
    assert set(map(len, folds)) == {2}


def test_listed_folds_take_the_numbers_that_yaml_makes_of_names():
    assert [groups_tested([[9, 10], ["01", 3], 4], fold) for fold in (1, 2, 3)] == [["09", "10"], ["01", "03"], ["04"]]


@pytest.mark.parametrize(
    ("folds", "changes", "message"),
    [
        ([[1], [77]], {}, "77 is not one of"),
        ([[1], [1, 2]], {}, "in two folds"),
        (11, {}, "only 10 separate"),
        ([[1], [2]], {"hashes": [HASHES[6], *HASHES[1:]]}, "01, 02 share identical tiles"),
        (2, {"entries": [entry._replace(group="") for entry in ENTRIES]}, "group_pattern"),
    ],
)
def test_folds_that_would_leak_or_cannot_be_made_are_refused(folds, changes, message):
    with pytest.raises(UserError, match=message):
        groups_tested(folds, 1, **changes)
