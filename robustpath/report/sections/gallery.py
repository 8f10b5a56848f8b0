"""Tiles before and after attack and defence, and their stain maps."""

from collections.abc import Iterator

import numpy as np

from robustpath.analysis.summary import Analysis
from robustpath.config.base import NONE
from robustpath.report.document import Block, Cell, Heading, Paragraph, Strip
from robustpath.report.tiles import amplified, stain_alone, tile_picture
from robustpath.report.variants import Variant, adaptive_variants, example, title_of, variants

RIGHT, WRONG = "\N{CHECK MARK}", "\N{BALLOT X}"


def blocks(analysis: Analysis, count: int) -> Iterator[Block]:
    if not count or (pixels := analysis.evaluation.clean) is None:
        return
    source = example(analysis)
    classifier = source.condition.classifier
    changed, adaptive = variants(analysis, source), adaptive_variants(analysis, classifier)
    shown = [Variant("Clean", pixels, analysis.clean(classifier)), *changed]
    yield Heading("Gallery")
    defended = (
        " If the defences get all of those right, the last is the first failure. For a defence with noise, the "
        "picture is one draw and the prediction is the vote of all."
    )
    yield Paragraph(
        f"{title_of(source)}, with the prediction of {classifier} ({RIGHT} right, {WRONG} wrong). They are the first "
        "tiles of a seeded random order."
        + (defended if analysis.evaluation.defences else "")
        + (" A picture marked Adaptive was attacked through that defence." if adaptive else "")
    )
    for index in _choose(analysis, count, [*shown, *adaptive]):
        yield _strip(analysis, index, [*shown, *adaptive])
    yield Heading("Stain maps", level=3)
    for stain, name in enumerate(("Haematoxylin", "Eosin")):
        maps = [stain_alone(each.tiles[:1][0].round().astype(np.uint8), stain) for each in shown]
        pictures = [
            tile_picture(analysis, f"{name.lower()}_{at}", maps[at], Cell(each.name)) for at, each in enumerate(shown)
        ]
        yield Strip(f"{name} of tile {analysis.evaluation.tiles['id'].iloc[0]}", pictures)


def prediction_caption(analysis: Analysis, title: str, prediction: int, row: int) -> Cell:
    mark, tone = (RIGHT, "") if prediction == analysis.evaluation.labels[row] else (WRONG, "bad")
    return Cell(title, f"{mark} {analysis.evaluation.about.classes[prediction]}", tone)


def _choose(analysis: Analysis, count: int, shown: list[Variant]) -> list[int]:
    available = min(min(len(variant.tiles), len(variant.trial)) for variant in shown)
    chosen = list(range(min(count, available)))
    votes = [analysis.scores(each.trial, "vote")[:available] for each in shown if each.trial.condition.defence != NONE]
    if votes and len(failures := np.flatnonzero(np.min(votes, axis=0) == 0)):
        chosen[-1] = max(chosen[-1], int(failures[0]))
    return chosen


def _strip(analysis: Analysis, index: int, shown: list[Variant]) -> Strip:
    tile, pictures = analysis.evaluation.tiles.iloc[index], []
    pixels = [variant.tiles[index : index + 1][0] for variant in shown]
    for place, variant in enumerate(shown):
        caption = prediction_caption(analysis, variant.name, variant.trial.predictions[index], index)
        pictures.append(tile_picture(analysis, f"tile_{index}_{place}", pixels[place], caption))
        if variant.tiles is variant.trial.changed:
            change, gain = amplified(pixels[0], pixels[place])
            caption = Cell("Perturbation", f"gain \N{MULTIPLICATION SIGN}{gain}" if (change != 128).any() else "none")
            pictures.append(tile_picture(analysis, f"tile_{index}_perturbation", change, caption))
    return Strip(f"{tile['label']}: tile {tile['id']}", pictures)
