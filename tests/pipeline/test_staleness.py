"""Which stages an edit makes stale by itself. DVC then adds those that read their outputs."""

import re
from fnmatch import fnmatch
from pathlib import Path

import grimp
import pytest
from pydantic import BaseModel
from ruamel.yaml import YAML

from robustpath.config import tables
from robustpath.config.editing import customised
from robustpath.config.loading import parse_params
from robustpath.config.presets import preset_text
from robustpath.pipeline.code import source_files
from robustpath.pipeline.plans import plans

CHECKOUT = Path(__file__).parents[2]
EVERY_STAGE = [
    "certify={noisy: {classifier: resnet50, defence: none, sigma: 1}}",
    "hardened.plugin={purifier: sawr, classifier: resnet50}",
    "hardened.joint={purifier: sawr, classifier: resnet50, joint: true}",
]
PARAMS = parse_params(YAML(typ="safe").load(customised(preset_text("pathmnist"), EVERY_STAGE)))
PLANS = {name: plan for name, plan in plans(PARAMS).items() if plan.settings}
CHECKS = "check rehearse"
LAB = "lab@* lab_behind@*"
EVALUATING = f"score attack@* triage@* purify@* adaptive@* {LAB}"
TRAINING = "classifier@* autoencoder teacher distill@* harden@*"
OF_THE_HEADLINE = {"classifier", "defence", "eps", "method", "norm", "rounded", "targeted", "tiles"}

# The first pattern that matches a key says which stages go stale, beside the checks and the report.
# {} is the entry's name.
STALE_BY_KEY = {
    "seed": f"fetch {TRAINING} {EVALUATING} certify@*",
    "seeds": "",
    "lab.*": LAB,
    "data.size": "fetch defence@autoencoder defence@teacher defence@diffpure",
    "data.*": "fetch",
    # Any other architecture can be defended.
    "classifiers.histogram.arch": "classifier@histogram purify@[!j]* purify@jpeg lab_behind@[!j]* lab_behind@jpeg",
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
    "hardened.joint.classifier": "harden@joint purify@joint lab_behind@joint",
    "hardened.*.joint": "harden@{0} purify@{0} lab_behind@{0}",
    "hardened.*": "harden@{}",
    "defences.*": "defence@{}",
    "attacks.*": "attack@*-{}",
    "adaptive.*": "adaptive@{}",
    "certify.*": "certify@{}",
    "evaluation.split": f"{EVALUATING} certify@*",
    "evaluation.tiles": f"{EVALUATING} certify@*",
    "evaluation.chunk": "",
    "evaluation.keep_purified": "purify@*",
    "evaluation.triage": "triage@* adaptive@*",
    "evaluation.positive": EVALUATING.replace("attack@* ", ""),
    "evaluation.threshold": EVALUATING.replace("attack@* ", ""),
    "evaluation.*": EVALUATING,
    "report.*": "",
    "runtime.precision": f"{TRAINING} attack@* triage@* adaptive@* certify@*",
    "runtime.*": "",
}


def edits(value, path=()):
    """Every leaf's key, and the section with that leaf changed."""
    is_section = isinstance(value, BaseModel)
    if not (is_section or (isinstance(value, dict) and len(path) == 1)):
        valid = {
            "kind": "stable-diffusion",
            "processes": 2,
            "eps": (0.9,),
            "norm": "l2",
            "seed": 1,
            "seeds": 2,
            "folds": 2,
        }
        other = valid.get(path[-1], "other")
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
        if any(fnmatch(key, pattern) for pattern in ("*.classifiers", "lab.defences", "defences.*.kind", "*.edges")):
            continue
        if path[-1] == "classifier":
            section = getattr(PARAMS, path[0])
            entry = section[path[1]].model_copy(update={"classifier": "dct"})
            edited = PARAMS.model_copy(update={path[0]: {**section, path[1]: entry}})
        after = plans(edited)
        stale = {name for name, plan in PLANS.items() if after[name].settings != plan.settings}
        expected = next(stages for pattern, stages in STALE_BY_KEY.items() if fnmatch(key, pattern))
        if path[0] in ("attacks", "adaptive") and path[-1] in OF_THE_HEADLINE:
            stale -= matching("triage@*")  # they can change the headline's budgets, as a test below shows
        assert stale - {"check", "rehearse", "report"} == matching(expected.format(*path[1:2])), key
        assert ("report" in stale) == (path[0] != "runtime" and key != "evaluation.chunk"), key
        seen += 1
    assert seen > 400


def stale_after(before, change):
    old, new = (
        plans(parse_params(YAML(typ="safe").load(customised(preset_text("smoke"), changes))))
        for changes in (before, [*before, change])
    )
    return " ".join(sorted(name for name in old.keys() & new.keys() if old[name].settings != new[name].settings))


@pytest.mark.parametrize(
    ("change", "stages"),
    [
        ("attacks.autoattack.eps=16/255", "attack@resnet50-autoattack report triage@resnet50"),
        (
            "attacks.autoattack.classifiers=[resnet50, dct]",
            "attack@dct-autoattack purify@jpeg purify@sawr report triage@dct",
        ),
        ("attacks.autoattack.method=APGD", "attack@resnet50-autoattack check rehearse report"),
        ("adaptive.sawr.steps=3", "adaptive@sawr check report"),
        ("classifiers.dct.epochs=2", "classifier@dct report"),
        ("classifiers.dct.input_size=32", "check classifier@dct rehearse report"),
        ("classifiers.dct.lr=1e-3", ""),  # its default
        ("seeds=2", "repeats report"),
        ("lab.classifiers=resnet50", "lab@dct lab@wasa lab_behind@jpeg lab_behind@sawr report"),
        ("runtime.processes=2", "check"),
        ("runtime.device=cpu", "check rehearse"),
    ],
)
def test_triage_and_the_checks_follow_what_they_look_at(change, stages):
    assert stale_after([], change) == stages


def test_a_triage_entry_makes_tiles_for_the_first_defence():
    bare = ["purifiers={}", "hardened={}", "defences={}", "adaptive={}", "attacks={strong: {method: Triage}}"]
    assert "attack@dct-strong" in stale_after(bare, "defences.jpeg={kind: jpeg}")
    assert stale_after([*bare, "defences.blur={kind: blur}"], "defences.jpeg={kind: jpeg}") == "report"


def code_of(name):
    return {f"robustpath/{file}" for file in source_files(name) if not file.startswith("stage")}


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("report/build.py", "report"),
        ("report/templates/*", "report"),
        ("analysis/*", "report"),
        ("evaluation/*", f"{CHECKS} {EVALUATING} certify@* report"),
        ("attacks/*", f"{CHECKS} {EVALUATING} certify@* report"),
        ("pipeline/evaluating.py", f"{CHECKS} {EVALUATING} certify@* report"),
        ("losses/sawr.py", "distill@*"),
        ("training/teacher.py", f"{CHECKS} teacher"),
        ("training/loop.py", f"{CHECKS} {TRAINING}"),
        ("data/sources/*", f"{CHECKS} fetch"),
        ("pipeline/running.py", ""),
    ],
)
def test_an_edit_to_the_code_makes_stale_only_the_stages_that_run_it(file, stages):
    stale = {name for name in PLANS if any(fnmatch(own, f"robustpath/{file}") for own in code_of(name))}
    assert stale == matching(stages)


@pytest.fixture(scope="module")
def imports():
    """What each module imports, inside functions and by the names in config/tables.py too."""
    graph = grimp.build_graph("robustpath", "stages", cache_dir=None)
    found = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    for module in graph.find_modules_that_directly_import("robustpath.config.tables"):
        for detail in graph.get_import_details(importer=module, imported="robustpath.config.tables"):
            for table in re.findall(r"\b[A-Z_]{2,}\b", detail["line_contents"]):
                found[module] |= set(re.findall(r"robustpath[\w.]+", repr(getattr(tables, table))))
    assert "robustpath.data.sources.pcam" in found["robustpath.data.fetch"]
    return found


@pytest.mark.parametrize("stage", sorted({file.stem for file in CHECKOUT.glob("stages/[a-z]*.py")} - {"plan"}))
def test_a_stage_declares_all_the_code_that_it_can_reach(stage, imports):
    harness = r"robustpath\.(errors|config\.(?!budgets)\w+|pipeline\.(paths|plans|running))"
    reached, pending = set(), set(imports[f"stages.{stage}"])
    while pending := {module for module in pending - reached if not re.fullmatch(harness, module)}:
        reached |= pending
        pending = {imported for module in pending for imported in imports[module]}
    declared = {file.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for file in code_of(stage)}
    missing = sorted(reached - declared)
    assert reached and not missing, f"add to DECLARED in pipeline/code.py: {missing}"
    assert all((CHECKOUT / file).is_file() for file in code_of(stage))
