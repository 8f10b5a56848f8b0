"""Tiles before and after attack and defence, and their stain maps."""

from collections.abc import Iterator

import numpy as np

from robustpath.config.base import NONE
from robustpath.report.document import Block, Cell, Heading, Paragraph, Strip
from robustpath.report.findings import Findings
from robustpath.report.tiles import amplified, stain_alone, tile_picture
from robustpath.report.variants import Variant, adaptive_variants, example_classifier, example_title, variants

RIGHT, WRONG = "\N{CHECK MARK}", "\N{BALLOT X}"


def blocks(findings: Findings) -> Iterator[Block]:
    if not (count := findings.params.report.gallery_tiles):
        return
    classifier = example_classifier(findings)
    changed, adaptive = variants(findings), adaptive_variants(findings)
    chosen = _choose(findings, count, [*changed, *adaptive])
    clean = Variant("Clean", findings.clean_tiles(max(chosen) + 1), findings.outcomes.clean(classifier))
    yield Heading("Gallery")
    yield Paragraph(
        f"{example_title(findings)}, with the prediction of {classifier} ({RIGHT} right, {WRONG} wrong). They are the "
        "first of the seeded order; if the defences get all of those right, the last is the first failure. For a "
        "defence with noise, the picture is one draw and the prediction the vote of all."
        + (" A picture marked Adaptive was attacked through that defence." if adaptive else "")
    )
    for index in chosen:
        yield _strip(findings, index, [clean, *changed, *adaptive])
    yield Heading("Stain maps", level=3)
    for stain, name in enumerate(("Haematoxylin", "Eosin")):
        pictures = [
            tile_picture(findings, f"{name.lower()}_{place}", stain_alone(each.tiles[0], stain), Cell(each.name))
            for place, each in enumerate([clean, *changed])
        ]
        yield Strip(f"{name} of tile {findings.outcomes.tiles['id'][0]}", pictures)


def _choose(findings: Findings, count: int, shown: list[Variant]) -> list[int]:
    available = min((min(len(variant.tiles), variant.outcome.n) for variant in shown), default=len(findings.rows))
    chosen = list(range(min(count, available)))
    votes = [each.outcome.scores["vote"][:available] for each in shown if each.outcome.condition.defence != NONE]
    if votes and len(failures := np.flatnonzero(np.min(votes, axis=0) == 0)):
        chosen[-1] = max(chosen[-1], int(failures[0]))
    return chosen


def _strip(findings: Findings, index: int, shown: list[Variant]) -> Strip:
    tile = findings.outcomes.tiles.iloc[index]
    pictures = []
    for place, variant in enumerate(shown):
        prediction = variant.outcome.records["prediction"][index]
        mark, tone = (RIGHT, "") if prediction == tile["label"] else (WRONG, "bad")
        caption = Cell(variant.name, f"{mark} {prediction}", tone)
        pictures.append(tile_picture(findings, f"tile_{index}_{place}", variant.tiles[index], caption))
        if variant.outcome is findings.example:
            change, gain = amplified(shown[0].tiles[index], variant.tiles[index])
            caption = Cell("Perturbation", f"gain \N{MULTIPLICATION SIGN}{gain}" if (change != 128).any() else "none")
            pictures.append(tile_picture(findings, f"tile_{index}_perturbation", change, caption))
    return Strip(f"{tile['label']}: tile {tile['id']}", pictures)
