"""The README's picture, from the demo's synthetic tiles."""

from pathlib import Path

from matplotlib.figure import Figure

from robustpath.evaluation.records import Evaluation

ROWS = 2
# By classifier, defence and attack.
COLUMNS = {
    "Clean": ("plain", "none", "none"),
    "Attacked": ("plain", "none", "pgd"),
    "Attacked,\nthen purified": ("plain", "sawr", "pgd"),
    "Attacked through\nthe purifier": ("plain", "sawr", "adaptive-sawr"),
    "Attacked, with the\nrobust classifier": ("robust", "none", "pgd"),
}


def draw(evaluation: Evaluation, path: Path) -> None:
    """It shows the evaluation's first tiles, which a seed ordered and nobody chose."""
    if not evaluation.about.synthetic:
        raise SystemExit("the picture must not show real tissue")
    trials = {
        (each.condition.classifier, each.condition.defence, each.condition.attack): each for each in evaluation.trials
    }
    figure = Figure((1.7 * len(COLUMNS), 1.9 * ROWS + 0.4), layout="constrained")
    for row, panels in enumerate(figure.subplots(ROWS, len(COLUMNS))):
        for panel, (title, condition) in zip(panels, COLUMNS.items(), strict=True):
            trial = trials[condition]
            seen = next(pixels for pixels in (trial.purified, trial.changed, evaluation.clean) if pixels is not None)
            named = trial.probabilities[0, row].argmax()  # the first draw is the one that is shown
            is_right = named == evaluation.labels[row]
            panel.imshow(seen[row : row + 1][0], interpolation="nearest")
            panel.set(xticks=[], yticks=[], title=title if row == 0 else "")
            verdict = f"{'right' if is_right else 'wrong'}: {evaluation.about.classes[named]}"
            panel.set_xlabel(verdict, color="black" if is_right else "firebrick", fontsize=11)
    figure.savefig(path, dpi=110)
