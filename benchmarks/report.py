"""Prints what the report costs for 100,000 simulated tiles under 50 conditions. It needs chromium on PATH."""

import resource
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from scipy.special import softmax

from robustpath.config.tables import CORRUPTIONS, SEVERITIES
from robustpath.data.tileset import About
from robustpath.evaluation.records import AttackFacts, ClassifierFacts, Condition, Evaluation, Failures, Trial
from robustpath.report.build import write_report

TILES, CONDITIONS, GROUPS, SIDE, KEPT = 100_000, 50, 400, 224, 41
CLASSES = [f"class {number}" for number in range(9)]
QUIET = ["--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update"]


def simulated() -> Evaluation:
    """The pixels are noise, which no PNG can shrink."""
    random = np.random.default_rng(0)
    labels = random.integers(0, len(CLASSES), TILES)

    def pixels(count: int) -> np.ndarray:
        return random.integers(0, 256, (count, SIDE, SIDE, 3), np.uint8)

    def trial(condition: Condition, ran: AttackFacts | None, skill: float, kept: int) -> Trial:
        logits = random.normal(size=(1, TILES, len(CLASSES))) + skill * np.eye(len(CLASSES))[labels]
        wrong = np.flatnonzero(logits[0].argmax(1) != labels)[:kept]
        changed = ran and pixels(1 if ran.lab_change else kept)
        failures = Failures(wrong, pixels(kept), ran and pixels(kept))
        return Trial(condition, softmax(logits, -1).astype(np.float32), ran, changed=changed, failures=failures)

    attack = AttackFacts("L-inf 4/255", ["model", "none"], {}, strong=True, sets_headline=True, at_finding=True)
    trials = [trial(Condition("model"), None, 3, KEPT)]
    trials.append(trial(Condition("model", "none", "triage", "classifier", "linf", 4 / 255), attack, 0, KEPT))
    changes = [(name, title, severity) for name, (title, *_) in CORRUPTIONS.items() for severity in SEVERITIES]
    lab_trials = [
        trial(
            Condition("model", attack="corruption", norm=name, eps=severity),
            AttackFacts(f"{title}, severity {severity}", [], {}, lab_change=title, example=0),
            3 - severity / 3,
            KEPT // 8,
        )
        for name, title, severity in changes[: CONDITIONS - len(trials)]
    ]
    groups = random.integers(0, GROUPS, TILES)
    tiles = {"id": [f"patient{group}/{row}.png" for row, group in enumerate(groups)], "group": groups.astype(str)}
    return Evaluation(
        About("folder", "Simulated", "", "", True, SIDE, CLASSES, ""),
        pd.DataFrame(tiles | {"label": np.array(CLASSES)[labels]}),
        pixels(KEPT),
        trials,
        {"model": ClassifierFacts()},
        positive=CLASSES[:1],
        lab_trials=lab_trials,
    )


def main() -> None:
    evaluation = simulated()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        began = time.perf_counter()
        write_report(evaluation, Path(folder))
        seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        page, file = (
            driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page(),
            Path(folder, "index.html"),
        )
        began = time.perf_counter()
        page.goto(file.as_uri())
        opened = time.perf_counter() - began
        page.locator("summary", has_text="Failures").click()
        page.wait_for_selector("#browser-facts dd")
        print(
            f"{TILES:,} tiles, {CONDITIONS} conditions: {seconds:.0f} s, {peak:.2f} GB at the peak; the page has "
            f"{file.stat().st_size / 1e6:.1f} MB, opens in {opened:.1f} s, and shows its first failure after "
            f"{time.perf_counter() - began:.1f} s"
        )


if __name__ == "__main__":
    main()
