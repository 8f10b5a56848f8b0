"""Which stages an edit makes stale by itself. DVC then adds those that read their outputs."""

import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest
from pydantic import BaseModel
from ruamel.yaml import YAML

from robustpath.config.editing import customised
from robustpath.config.loading import parse_params
from robustpath.config.presets import preset_text
from robustpath.pipeline.code import source_files
from robustpath.pipeline.plans import plans

CHECKOUT = Path(__file__).parents[2]
PARAMS = parse_params(YAML(typ="safe").load(preset_text("kather")))
PLANS = {name: plan for name, plan in plans(PARAMS).items() if plan.settings}
EVALUATING = "score attack@* purify@* adaptive@*"
TRAINING = "classifier@* autoencoder teacher distill@* harden@*"

# The first pattern that matches a key says which stages go stale, beside the report. {} is the entry's name.
STALE_BY_KEY = {
    "seed": f"fetch {TRAINING} {EVALUATING}",
    "data.size": "fetch defence@autoencoder defence@teacher defence@diffpure",
    "data.*": "fetch",
    "classifiers.histogram.arch": "classifier@histogram purify@[!j]* purify@jpeg",  # any other can be defended
    "classifiers.*": "classifier@{}",
    "backbone.model": "",  # the compact backbone uses neither
    "backbone.prompt": "",
    "backbone.vae": "autoencoder",
    "backbone.kind": "autoencoder teacher",
    "backbone.resolution": "autoencoder teacher distill@* defence@autoencoder defence@teacher defence@diffpure",
    "autoencoder.*": "autoencoder",
    "teacher.*": "teacher",
    "distill.*": "",  # it acts through the purifiers that inherit from it
    "purifiers.*": "distill@{}",
    "hardened.joint.classifier": "harden@joint purify@joint",
    "hardened.*.joint": "harden@{0} purify@{0}",
    "hardened.*": "harden@{}",
    "defences.*": "defence@{}",
    "attacks.*": "attack@*-{}",
    "adaptive.*": "adaptive@{}",
    "evaluation.draws": "purify@* adaptive@*",
    "evaluation.*": EVALUATING,
    "report.*": "",
    "runtime.precision": f"{TRAINING} attack@* adaptive@*",
    "runtime.*": "",
}


def edits(value, path=()):
    """Every leaf's key, and the section with that leaf changed."""
    is_section = isinstance(value, BaseModel)
    if not (is_section or (isinstance(value, dict) and len(path) == 1)):
        other = {"backbone.kind": "stable-diffusion"}.get(".".join(path), "other")
        yield path, not value if isinstance(value, bool) else other
        return
    for key, inner in dict(value).items():
        for leaf, changed in edits(inner, (*path, key)):
            yield leaf, value.model_copy(update={key: changed}) if is_section else {**value, key: changed}


def matching(patterns):
    return {name for name in PLANS if any(fnmatch(name, pattern) for pattern in patterns.split())}


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_every_parameter_makes_stale_exactly_the_stages_that_use_it():
    seen = 0
    for path, edited in edits(PARAMS):
        key = ".".join(path)
        # These choose which stages there are, or name another entry; a stand-in value would not be valid.
        if any(fnmatch(key, pattern) for pattern in ("attacks.*.classifiers", "defences.*.kind", "*.edges")):
            continue
        if path[-1] == "classifier":
            section = getattr(PARAMS, path[0])
            entry = section[path[1]].model_copy(update={"classifier": "dct"})
            edited = PARAMS.model_copy(update={path[0]: {**section, path[1]: entry}})
        after = plans(edited)
        stale = {name for name, plan in PLANS.items() if after[name].settings != plan.settings}
        expected = next(stages for pattern, stages in STALE_BY_KEY.items() if fnmatch(key, pattern))
        assert stale - {"report"} == matching(expected.format(*path[1:2])), key
        assert ("report" in stale) == (path[0] != "runtime"), key
        seen += 1
    assert seen > 400


def code_of(name):
    files = source_files([f"stages.{name.partition('@')[0]}", *PLANS[name].modules])
    return {file.relative_to(CHECKOUT).as_posix() for file in files}


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("report/build.py", "report"),
        ("report/templates/*", "report"),
        ("classifiers/wasa/net.py", "classifier@wasa score attack@wasa-* purify@[!j]* purify@jpeg"),
        ("losses/sawr.py", "distill@*"),
        ("runtime/reshaping.py", "distill@* harden@* attack@* adaptive@*"),
        ("attacks/defaults.py", "attack@* report"),
        ("attacks/adaptive.py", "adaptive@*"),
        ("attacks/autoattack.py", "attack@*"),
        ("data/sources/kather2016.py", "fetch"),
        ("data/sources/pcam.py", ""),
    ],
)
def test_an_edit_to_the_code_makes_stale_only_the_stages_that_run_it(file, stages):
    assert {name for name in PLANS if any(fnmatch(own, f"robustpath/{file}") for own in code_of(name))} == matching(
        stages
    )


def test_an_imported_models_stages_follow_the_code_that_loads_it():
    text = customised(preset_text("kather"), ["classifiers.mine={huggingface: lab/model}"])
    plan = plans(parse_params(YAML(typ="safe").load(text)))["classifier@mine"]
    assert CHECKOUT / "robustpath/classifiers/imported/huggingface.py" in source_files(plan.modules)


def test_no_module_that_python_imports_for_a_stage_is_missed():
    script = """
import importlib, sys
for stage in sys.argv[1:]:
    for name in [name for name in sys.modules if name.startswith(("robustpath", "stages"))]:
        del sys.modules[name]
    importlib.import_module("robustpath.pipeline.running")
    plumbing = set(sys.modules)
    importlib.import_module(f"stages.{stage.partition('@')[0]}")
    ours = [name for name in set(sys.modules) - plumbing if name.startswith("robustpath")]
    print(*(sys.modules[name].__file__ for name in ours), sep="|")
"""
    names = ["fetch", "classifier@resnet50", "score", "distill@sawr", "harden@joint", "purify@sawr", "adaptive@sawr"]
    lines = subprocess.check_output([sys.executable, "-c", script, *names], cwd=CHECKOUT, text=True).splitlines()
    for name, line in zip(names, lines, strict=True):
        assert {Path(file).relative_to(CHECKOUT).as_posix() for file in line.split("|")} <= code_of(name)
