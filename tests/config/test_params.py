import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robustpath.config.attack import AttackEntry
from robustpath.config.editing import customised, seen_from
from robustpath.config.loading import load_params, read_yaml
from robustpath.config.presets import PRESETS, preset_text
from robustpath.errors import UserError

TEXT = customised(preset_text("pathmnist"), ["data.source=phantom"])


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "params.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_params(tmp_path / "params.yaml")

    return load


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_valid_and_attacks_its_purifier_adaptively(load, name):
    params = load(preset_text(name))
    assert f"Preset `{name}`" in preset_text(name).splitlines()[0]
    informed = [*params.adaptive.values(), *(entry for entry in params.certify.values() if entry.attack_tiles)]
    is_of_the_papers_claim = name in ("kather-seeds", "kather-tuning")  # which is about the classifier alone
    assert is_of_the_papers_claim or not params.purifiers or any(pair.defence in params.purifiers for pair in informed)


@pytest.mark.parametrize(
    "name", ["kather-quick", "kather-folds", "kather-seeds", "kather-tuning", "robust", "certified"]
)
def test_a_classifier_is_the_same_in_every_preset_on_the_reference_tiles(load, name):
    reference, entries = (load(preset_text(each)).classifiers for each in ("kather", name))
    for key, entry in entries.items():
        assert entry == reference[key].model_copy(update={"balance": name == "kather-folds"})


def test_a_key_of_a_missing_attack_does_not_make_a_pgd_of_that_name(load):
    demo, tiles = preset_text("demo"), "attacks.autoattack.tiles=8"
    with pytest.raises(UserError, match="there is no attack called autoattack"):
        customised(demo, [tiles])
    added = load(customised(demo, ["attacks.autoattack.method=AutoAttack", tiles])).attacks["autoattack"]
    assert (added.method, added.tiles) == ("AutoAttack", 8)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("classifiers.histogram.balance=true", "classifiers.histogram.balance: it applies to training"),
        ("attacks.pgd.eps=8", "attacks.pgd.eps: pixels run from 0 to 1, so write 8/255"),
        ("attacks.pgd.eps=[1/255, 2]", "attacks.pgd.eps: pixels run from 0 to 1, so write 2/255"),
        ("attacks.pgd.eps=0.001", "attacks.pgd.eps: 0.001 cannot change an 8-bit tile"),
        ("attacks.pgd.eps=4/0", "attacks.pgd.eps: write a number such as"),
        ("attacks.pgd.eps=.nan", "attacks.pgd.eps: write"),
        ("attacks.pgd.step=1", "attacks.pgd.step: pixels run from 0 to 1"),
        ("attacks.pgd.stpes=1", "attacks.pgd.stpes: unknown key; did you mean 'steps'?"),
        ("attacks.pgd.tiles=0", "attacks.pgd.tiles: write greater than or equal to 1"),
        ("attacks.autoattack.steps=10", "attacks.autoattack.steps: the standard AutoAttack has no such setting"),
        ("attacks.pgd.classifiers=histogram", "attacks.pgd.classifiers: 'histogram' cannot be used here"),
        ("attacks.bare-sawr={}", "attacks.bare-sawr: the tables give this name to an `adaptive` entry"),
        ("distill={train_autoencoder: true, attack: {space: latent}}", "distill.train_autoencoder: the encoder never"),
        ("classifiers.wasa.epochs=many", "classifiers.wasa.epochs: write a number"),
        ("classifiers.wasa.epochs=true", "classifiers.wasa.epochs: write a number, not true"),
        ("classifiers.wasa.augment.flip=true", "classifiers.wasa.augment.flip: unknown key; did you mean 'flips'?"),
        ("classifiers.wasa.adversarial.eps=4", "classifiers.wasa.adversarial.eps: pixels run from 0 to 1"),
        ("classifiers.none={arch: resnet18}", "classifiers.none: 'none' is reserved"),
        ("classifiers.a;b={arch: resnet18}", "classifiers.a;b: a name starts with a letter"),
        ("classifiers.x={arch: resnet18, checkpoint: x.pt}", "classifiers.x.classes: list the class names"),
        ("purifiers.sawr.classifier=resnet", "purifiers.sawr.classifier: 'resnet' cannot be used here; choose from"),
        ("purifiers.sawr.edges={}", "purifiers.sawr.edges: a ControlNet needs"),
        ("distill.timestep=400", "distill.timestep: keep it within"),
        ("defences.SAWR={kind: blur}", "defences.SAWR: purifiers.sawr has this name too"),
        ("defences.jpeg.sigma=0.1", "defences.jpeg.sigma: it has no effect on kind: jpeg"),
        ("adaptive.sawr.defence=gone", "adaptive.sawr.defence: 'gone' cannot be used here"),
        ("data.source=kather", "data.source: write 'phantom', 'pathmnist', 'kather2016'"),
        ("data.root=tiles", "data.root: the phantom reads no files"),
        ("data.size=5000", "data.size: write less than or equal to 1024"),
        ("sead=1", "sead: unknown key; did you mean 'seed'?"),
        ("~teacher", "teacher: missing; add it"),
        ("hardened=", "hardened: write `key: value` lines under it, or {} for none"),
    ],
)
def test_a_mistake_gets_one_line_with_the_key_and_the_fix(assignment, message):
    with pytest.raises(UserError) as caught:
        customised(TEXT, [assignment])
    assert str(caught.value).startswith(f"params.yaml: {message}") and "\n" not in str(caught.value)


@pytest.mark.parametrize("backbone", ["backbone.vae=lab/vae", "backbone.kind=stable-diffusion"])
def test_a_pretrained_vae_cannot_be_trained(backbone):
    with pytest.raises(UserError, match=r"train_autoencoder: a pretrained VAE stays frozen"):
        customised(TEXT, [backbone, "distill.train_autoencoder=true"])


@pytest.mark.parametrize("text", ["seed: [", "seed: 0\nseed: 1", "data:\n\tsize: 3", "", b"# caf\xe9"])
def test_broken_yaml_gets_one_line(load, text):
    with pytest.raises(UserError, match=r"^params.yaml[^\n]*$"):
        load(text)


@pytest.mark.parametrize(
    "resave", [lambda t: t.replace("\n", "\r\n"), "\ufeff".__add__, lambda t: t.replace("/255", " / 255")]
)
def test_a_file_as_editors_save_it_means_the_same(load, resave):
    assert load(resave(TEXT)) == load(TEXT)


@given(st.integers(1, 254))
def test_fractions_and_exponents_are_numbers(levels):
    assert AttackEntry(eps=f"{levels}/255", step=f"{levels}e-4") == AttackEntry(eps=levels / 255, step=levels / 10_000)


def test_a_purifier_inherits_from_distill_key_by_key(load):
    params = load(customised(TEXT, ["distill.wavelet.eosin=3", "purifiers.sawr.wavelet.levels=1", "distill.steps=7"]))
    sawr, oscp = params.purifiers["sawr"], params.purifiers["oscp"]
    assert (sawr.steps, sawr.wavelet.eosin, sawr.wavelet.levels, oscp.wavelet.levels) == (7, 3, 1, 2)


def test_setting_a_value_keeps_every_comment():
    assert re.findall("#.*", customised(TEXT, ["data.size=64", "distill.timestep=149"])) == re.findall("#.*", TEXT)


def test_a_decimal_that_stands_for_a_whole_grey_level_gets_that_level():
    assert AttackEntry(eps=[0, 0.0156, 0.031, 0.03, 0.062]).eps == (0, 4 / 255, 8 / 255, 16 / 255)
    assert AttackEntry(norm="l2", eps=0.0156).eps == AttackEntry(rounded=False, eps=0.0156).eps == (0.0156,)


def test_triage_runs_at_every_budget_of_a_headline_unless_it_is_listed_or_off(load):
    def budgets(*changes):
        return [round(eps * 255) for _, eps, _ in load(customised(TEXT, [attacks, *changes])).triage_budgets("wasa")]

    attacks = "attacks={a: {eps: [0, 2/255, 4/255]}, b: {eps: 16/255, targeted: true}}"
    assert budgets() == budgets("attacks.t={method: Triage, tiles: 9}") == [2, 4]
    assert budgets("attacks.t={method: Triage}") == [2]
    assert budgets("adaptive.x={classifier: wasa, defence: none, eps: 8/255}") == [2, 4, 8]
    assert budgets("evaluation.triage=false") == []


def test_a_path_may_start_at_the_home_folder(load, monkeypatch):
    monkeypatch.setenv("HOME", "/home/lab")
    assert load(customised(TEXT, ["data.source=folder", "data.root=~/tiles"])).data.root == "/home/lab/tiles"


def test_paths_stay_relative_for_a_run_below_the_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tiles").mkdir()
    Path("net.py").touch()
    text = f"{{a: {{root: tiles, factory: 'net.py:f', huggingface: org/name, path: '{tmp_path}'}}}}"
    expected = {"root": "../../tiles", "factory": "../../net.py:f", "huggingface": "org/name", "path": str(tmp_path)}
    assert read_yaml(seen_from(Path("runs/one"), text), "") == {"a": expected}
