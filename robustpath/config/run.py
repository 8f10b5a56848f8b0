"""The `evaluation`, `report` and `runtime` sections."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PlainValidator

from robustpath.config.base import Count, Number, PositiveCount, Section, TileCount, as_list


def _switch_as_number(value: Any) -> Any:
    return int(value) if isinstance(value, bool) else value


def _as_names(value: Any) -> Any:
    return [str(name) if type(name) is int else name for name in as_list(() if value is None else value)]


def _threshold(value: Any) -> Any:
    if value in (None, "validation") or (isinstance(value, float) and 0 < value < 1):
        return value
    raise ValueError("write a probability between 0 and 1, or validation")


class EvaluationSettings(Section):
    split: Literal["test", "val"] = "test"
    """The split to attack and score. Choose settings on `val`."""
    tiles: TileCount = None
    """How many of its tiles to score, or `all`. Attacked tiles are among them."""
    draws: PositiveCount = 5
    """Fresh noise draws on which a random defence is scored."""
    chunk: PositiveCount = 64
    """Tiles handled at a time. Changing it makes no stage stale."""
    keep_purified: bool = False
    """Store every purified tile. Otherwise only the first few are, and `robustpath.purified_tiles` recomputes any."""
    triage: Annotated[Number, BeforeValidator(_switch_as_number)] = 1
    """The effort of the Triage attack that every headline includes, on all scored tiles. `false` turns it off."""
    positive: Annotated[tuple[str, ...], BeforeValidator(_as_names)] = ()
    """The class or classes that count as a finding, such as tumour, for sensitivity, specificity and AUROC."""
    threshold: Annotated[Literal["validation"] | float | None, PlainValidator(_threshold)] = None
    """Flag a tile when the `positive` probability reaches this; `validation` chooses it on the validation tiles. Empty
    flags a tile whose likeliest class is positive."""


class Report(Section):
    title: str = "Robustness report"
    """The report's heading."""
    gallery_tiles: Count = 6
    """Tiles in the gallery; 0 keeps all tissue out of the report."""


class Runtime(Section):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """`auto` takes CUDA, then MPS, then the CPU."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """For training and for attacks' gradients. `auto` takes `bfloat16` where the hardware has it."""
    processes: PositiveCount = 1
    """Processes on this machine, one for each GPU. Changing it makes no stage stale."""
    torchrun: tuple[str, ...] = ()
    """Rendezvous arguments for torchrun, to use several machines."""
    launcher: tuple[str, ...] = ()
    """A command that starts what follows it on every one of those machines, such as `[srun, --nodes=2]`."""
    checkpoint_seconds: Number = 60
    """Time between checkpoints in training: the most that a kill can cost."""
