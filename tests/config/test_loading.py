import pytest

from robustpath.config.editing import customised
from robustpath.config.loading import load_params, read_yaml
from robustpath.config.presets import preset_text
from robustpath.errors import UserError

SMOKE = preset_text("smoke")


def chain(first, link, length):
    links = [f"a{number}: &a{number} {link.replace('@', f'*a{number - 1}')}" for number in range(1, length)]
    return "{" + ", ".join([f"a0: &a0 {first}", *links]) + "}"


BEYOND = {
    "long": ("x" * 100_001, "larger than the limit of 100 kB"),
    "brackets": ("[" * 40_000 + "]" * 40_000, "limit of 20 levels"),
    "deep-aliases": (chain("[1]", "[@]", 30), "limit of 20 levels"),
    "circle": ("&a [*a]", "limit of 20 levels"),
    "laughs": (chain("[1]", "[@, @, @, @, @, @, @, @, @]", 12), "aliases expand"),
    "merges": (chain("{b: 1}", "{<<: [@, @, @, @, @, @, @, @, @]}", 9), "aliases expand"),
    "long-aliases": (chain("x" * 50_000, "[@, @]", 2), "aliases expand"),
    "date": ("2024-13-45", "not valid YAML"),
    "digits": ("9" * 5000, "not valid YAML"),
    "tag": ("!!python/object/apply:os.getcwd []", "not valid YAML"),
    "wrong-type": (str([1] * 500), "seed: write"),
}


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "params.yaml").write_bytes(content)
        return load_params(tmp_path / "params.yaml")

    return load


@pytest.mark.parametrize("kind", BEYOND)
def test_a_file_or_an_assignment_past_a_limit_gets_one_short_line(load, kind):
    value, cause = BEYOND[kind]
    with pytest.raises(UserError, match=cause) as from_file:
        load(SMOKE.replace("seed: 0", f"seed: {value}", 1).encode())
    with pytest.raises(UserError, match=cause) as from_set:
        customised(SMOKE, [f"seed={value}"])
    for message in map(str, [from_file.value, from_set.value]):
        assert "\n" not in message and len(message) < 300


def test_a_key_past_the_limit_is_refused():
    with pytest.raises(UserError, match="limit of 20 levels"):
        customised(SMOKE, ["a." * 2000 + "b=1"])


def test_ordinary_aliases_and_merges_work():
    assert read_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: *a", "text") == {
        "a": {"x": 1, "y": 2},
        "b": {"x": 1, "y": 3},
        "c": {"x": 1, "y": 2},
    }


def test_a_file_from_notepad_gives_the_same_parameters(load):
    assert load(f"# 0,5 µm\n{SMOKE}".replace("\n", "\r\n").encode("utf-8-sig")) == load(SMOKE.encode())


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_that_dvc_cannot_read_is_refused_with_the_fix(load, encoding):
    with pytest.raises(UserError, match=r"line 1: .*save the file as UTF-8"):
        load(f"# 0,5 µm\n{SMOKE}".encode(encoding))


def test_a_no_break_space_is_named(load):
    with pytest.raises(UserError, match="no-break space on line 1"):
        load("seed:\xa00\ndata: {}\n".encode())


def test_a_source_may_be_spelled_as_it_is_published(load):
    assert load(customised(SMOKE, ["data.source=BreakHis"]).encode()).data.source == "breakhis"


def test_a_path_pattern_is_set_as_text(load):
    settings = ["data.source=manifest", "data.root=ids.csv", "data.path_pattern={}.tif"]
    assert load(customised(SMOKE, settings).encode()).data.path_pattern == "{}.tif"
