"""Writing the whole report."""

import json
import os
from contextlib import suppress
from pathlib import Path

from matplotlib import style

from robustpath.analysis.summary import Analysis
from robustpath.errors import UserError, few
from robustpath.evaluation.records import Evaluation
from robustpath.report.charts import STYLE
from robustpath.report.exports import exports
from robustpath.report.render import pages
from robustpath.report.sections import (
    attacks,
    checks,
    classifiers,
    fidelity,
    gallery,
    headline,
    provenance,
    published,
    summary,
)
from robustpath.report.wording import marks
from robustpath.runtime.files import replacing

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
        sections = (summary, headline, attacks, published, checks, fidelity)
        blocks = [block for section in sections for block in section.blocks(analysis)]
        blocks += [*gallery.blocks(analysis, shown), *classifiers.blocks(analysis, shown), *provenance.blocks(analysis)]
    _replace_files(Path(out), exports(analysis) | pages(title, blocks, marks(evaluation)))


def _replace_files(out: Path, files: dict[str, bytes]) -> None:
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
        (out / name).write_bytes(content)
