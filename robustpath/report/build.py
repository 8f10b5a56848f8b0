"""Writing the whole report."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from matplotlib import style

from robustpath.analysis.summary import Analysis
from robustpath.errors import UserError, few
from robustpath.evaluation.records import Evaluation
from robustpath.report.charts import STYLE
from robustpath.report.exports import exports, prediction_parts
from robustpath.report.render import pages
from robustpath.report.sections import (
    attacks,
    certificates,
    changes,
    checks,
    classifiers,
    drift,
    failures,
    fidelity,
    findings,
    first_screen,
    gallery,
    groups,
    hardening,
    headline,
    provenance,
    published,
    repeats,
    summary,
)
from robustpath.report.wording import marks
from robustpath.runtime.files import replacing

PICTURE_BYTES, LEAST_FOR_FAILURES = 11_000_000, 1_000_000  # in the page, as base64
FILE_LIST = "tables/.report-files"  # in a folder that DVC keeps and removes with the rest


def write_report(
    evaluation: Evaluation, out: Path, *, title: str = "Robustness report", gallery_tiles: int = 6
) -> None:
    """Writes the report of `evaluation` into `out`, in place of an earlier one. `gallery_tiles=0` keeps tissue out."""
    if gallery_tiles < 0:
        raise UserError(f"gallery_tiles: write a whole number of 0 or more, not {gallery_tiles}")
    analysis, shown = (
        Analysis(evaluation),
        min(gallery_tiles, len(evaluation.clean) if evaluation.clean is not None else 0),
    )
    with style.context(["default", STYLE]):
        for_labs = [
            block for part in (first_screen, findings, hardening, certificates) for block in part.blocks(analysis)
        ]
        for_labs += [*changes.blocks(analysis, shown > 0), *groups.blocks(analysis)]
        parts = (repeats, drift, summary, headline, attacks, published, checks, fidelity)
        rest = [block for part in parts for block in part.blocks(analysis)]
        rest += [*gallery.blocks(analysis, shown), *classifiers.blocks(analysis, shown), *provenance.blocks(analysis)]
    used = sum(len(each.png) for block in for_labs + rest for each in getattr(block, "pictures", ())) * 4 // 3
    room = max(PICTURE_BYTES - used, LEAST_FOR_FAILURES) if shown else 0
    blocks = [*for_labs, *failures.blocks(analysis, room), *rest]
    files = exports(analysis) | pages(title, blocks, marks(evaluation))
    in_parts: dict[str, Iterable[bytes]] = {name: [content] for name, content in files.items()}
    _replace_files(Path(out), in_parts | {"predictions.csv": prediction_parts(evaluation)})


def _replace_files(out: Path, files: dict[str, Iterable[bytes]]) -> None:
    """The report lists the files that it writes, so that the next one removes those and touches no other."""
    listing = out / FILE_LIST
    earlier = json.loads(listing.read_bytes()) if listing.exists() else []
    if outside := [name for name in (*earlier, *files) if Path(name).anchor or ".." in Path(name).parts]:
        raise UserError(f"the report's file {outside[0]!r} would lie outside {out}; name a new folder")
    if taken := [name for name in files if name not in earlier and os.path.lexists(out / name)]:
        raise UserError(f"{out} already holds {few(taken)}, which the report would replace; name a new folder")
    for name in earlier:
        (out / name).unlink(missing_ok=True)
        with suppress(OSError):  # unless it is empty
            (out / name).parent.rmdir()
    with replacing(listing) as partial:
        partial.write_text(json.dumps(list(files), indent=1))
    for name, content in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        with (out / name).open("wb") as stream:
            stream.writelines(content)
