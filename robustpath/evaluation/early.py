"""The figures that are printed as soon as they are known, long before the report."""

from collections.abc import Iterable, Iterator

import numpy as np

from robustpath.config.base import NONE
from robustpath.evaluation.records import Trial


def early_figures(trials: Iterable[Trial], labels: np.ndarray) -> Iterator[str]:
    """Of clean tiles, and of each untargeted attack that knew all that it faced. Others would only flatter."""
    for trial in trials:
        at, attack, left = trial.condition, trial.attack, trial.share_naming(labels).mean()
        subject = f"Accuracy of {at.classifier}" + f" behind {at.defence}" * (at.defence != NONE)
        if not attack:
            yield f"{subject} when clean: {left:.1%} of {len(trial):,} tiles."
        elif trial.is_white_box and not (attack.lab_change or attack.at_finding or "target" in trial.measures):
            doubt = " A sanity check failed." * any(check.passed is False for check in trial.checks)
            doubt += " This attack is too weak for a headline." * (not attack.strong)
            yield f"{subject} under {at.attack} at {attack.budget}: {left:.1%} of {len(trial):,} tiles.{doubt}"
