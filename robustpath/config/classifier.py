"""An entry under `classifiers`."""

from typing import Any, Literal, Self

from pydantic import model_validator

from robustpath.config.base import (
    Count,
    KeyedError,
    Number,
    Options,
    PixelDistance,
    PositiveCount,
    PositiveNumber,
    Section,
    Share,
    TileSize,
    UserPath,
)

# Architectures of our own, and the module under robustpath.classifiers that holds each. The rest are others'.
FAMILIES = {"wasa_small": "wasa", "wasa_tiny": "wasa", "dct": "dct", "dct_tiny": "dct", "histogram": "histogram"}
HUB = ("hf-hub:", "hf_hub:")  # before the hub id of a timm model
# Weights that are already trained need smaller steps. An entry's own keys come first.
FINE_TUNING: dict[str, dict[str, Any]] = {
    "start_from": {"lr": 3e-4, "ema": 0.99},
    "fare": {"lr": 1e-5, "weight_decay": 1e-4, "epochs": 2, "warmup_epochs": 0.2},
}


class Augment(Section):
    flips: bool = True
    """Random flips and quarter turns."""
    stain: Share = 0.15
    """Strength of the jitter in haematoxylin and eosin amounts; 0 is off."""
    colour: Share = 0.0
    """Strength of brightness, contrast and saturation jitter; a quarter of it for hue."""
    rotation: Number = 0.0
    """Largest random rotation in degrees."""
    affine: Share = 0.0
    """Largest random shift and change of scale, as a share of the tile."""
    crop: Share = 0.0
    """Reflect-pad by this share of the tile, then crop at random. Leave at 0 for PCam."""
    erase: Share = 0.0
    """Chance of erasing a random rectangle."""
    window: TileSize | None = None
    """Train on random squares of this side, which is faster and more varied. Only where any part shows the class."""


class AdversarialTraining(Section):
    eps: PixelDistance = 4 / 255
    """L-inf budget of the training attack."""
    steps: PositiveCount = 3
    """PGD steps for each batch. One step tends to collapse."""
    ramp_epochs: Number = 1
    """Epochs over which the budget grows from 0."""


class RobustTraining(AdversarialTraining):
    awp: Share = 0.0
    """Weight perturbation: once the budget has grown, learn at weights that are each moved uphill by this share of
    their layer's length. 0 is off."""


class StainTraining(Section):
    strength: Share = 0.2
    """Each stain's amount is scaled within 1 +- this, and shifted within a quarter of it."""
    steps: PositiveCount = 1
    """Gradient steps toward the worst stain, for each batch."""
    share: Share = 1.0
    """The share of each batch that gets its worst stain."""


class SmoothAdv(Section):
    radius: PositiveNumber = 1.0
    """L2 budget of the attack on the smoothed model."""
    steps: PositiveCount = 1
    """Its gradient steps, for each batch."""
    ramp_epochs: Number = 2
    """Epochs over which the budget grows from 0."""


class NoiseTraining(Section):
    sigma: PositiveNumber = 0.5
    """Deviation of the Gaussian noise, on pixels in [0, 1]."""
    draws: PositiveCount = 1
    """Noisy copies of each tile in a batch."""
    consistency: Number = 0.0
    """Weight of the disagreement between a tile's copies. It trades accuracy for larger radii, and needs 2 draws."""
    smoothadv: SmoothAdv | None = None
    """Attack the smoothed model before each step (SmoothAdv). It makes the same trade."""

    @model_validator(mode="after")
    def _has_copies_to_compare(self) -> Self:
        if self.consistency and self.draws < 2:
            raise KeyedError("draws", "`consistency` compares a tile's noisy copies; write 2 or more")
        return self


class Classifier(Section):
    arch: str | None = None
    """`wasa_small`, `wasa_tiny`, `dct`, `dct_tiny`, `histogram`, a timm name such as `resnet50.a1_in1k`, or
    `torchvision:NAME`."""
    options: Options = {}
    """Arguments of the architecture, such as WaSA-Net's `levels`, `keep_ratio` and `priors`. `cut_after: N` keeps a
    timm backbone only up to its stage N."""
    pretrained: bool = False
    """Start from timm's pretrained weights (a download)."""
    input_size: TileSize | None = None
    """Resize tiles to this inside the model. Budgets still apply to the stored tile."""
    mean: tuple[Number, Number, Number] | None = None
    """Channel means subtracted inside the model. Empty means the architecture's own, else ImageNet's."""
    std: tuple[PositiveNumber, PositiveNumber, PositiveNumber] | None = None
    """Channel deviations divided by inside the model."""

    checkpoint: UserPath | None = None
    """Your weights for `arch` or `factory` (safetensors or a state dict), or a robustpath classifier folder."""
    checkpoint_key: str | None = None
    """Which weights to evaluate where `checkpoint` holds several sets, such as `state_dict_ema`."""
    huggingface: UserPath | None = None
    """Your Hugging Face image classifier: a hub id or a folder."""
    factory: UserPath | None = None
    """Your Python function that returns a module, as `file.py:function`."""
    classes: tuple[str, ...] | None = None
    """Class names in the order of your model's outputs."""
    start_from: str | None = None
    """[Harden](hardening.md) a copy of that entry, your own model. `lr` is then 3e-4 and `ema` 0.99 unless given."""

    encoder: UserPath | None = None
    """A [foundation model](foundation.md), frozen under a linear probe: `hf-hub:ID` for timm, else a transformers id or
    folder."""
    embedding: Literal["default", "class+mean"] = "default"
    """`encoder`: its `default` pooling, or `class+mean`, the class token joined to the mean patch token."""
    fare: AdversarialTraining | None = None
    """`encoder`: fine-tune it against this attack first, without labels. `lr` is then 1e-5, `weight_decay` 1e-4,
    `epochs` 2 and `warmup_epochs` 0.2 unless given."""

    epochs: PositiveCount = 10
    """Passes over the training tiles."""
    keep: Literal["best", "last"] = "best"
    """The epoch whose weights are kept: the `best` on the validation tiles, or the `last`."""
    batch_size: PositiveCount = 64
    """Tiles in a step, over all processes."""
    balance: bool = False
    """Draw every class equally often, however few tiles it has. An epoch keeps its number of steps."""
    optimizer: Literal["adamw", "adam"] = "adamw"
    """`adamw` or `adam`."""
    lr: PositiveNumber = 1e-3
    """Peak learning rate."""
    weight_decay: Number = 0.05
    """Weight decay, on everything but biases, norms and embeddings."""
    warmup_epochs: Number = 1
    """Epochs of linear warm-up."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """`cosine` or `constant` after the warm-up."""
    clip: Number = 1.0
    """Largest gradient norm; 0 is off."""
    label_smoothing: Share = 0.1
    """Label smoothing."""
    mixup: Number = 0.0
    """Mixup's alpha; 0 is off."""
    cutmix: Number = 0.0
    """CutMix's alpha; 0 is off."""
    mix_chance: Share = 0.5
    """Chance that a batch gets Mixup or CutMix."""
    ema: Share = 0.0
    """Decay of a moving average of the weights, warmed up; 0 is off."""
    patience: Count = 0
    """Stop after this many epochs without a better validation accuracy; 0 never stops early."""
    augment: Augment = Augment()
    """Augmentation."""
    adversarial: RobustTraining | None = None
    """PGD adversarial training. The best epoch is then chosen by accuracy under that attack too."""
    worst_stain: StainTraining | None = None
    """Training on each tile's worst stain, before any `adversarial` attack. It counts toward the best epoch too."""
    noise: NoiseTraining | None = None
    """Training under noise on the pixels, for [certificates](certificates.md). Validation is then under it too."""

    @property
    def is_imported(self) -> bool:
        """Whether this is the user's own model, which is evaluated and never trained."""
        return any((self.checkpoint, self.huggingface, self.factory))

    @model_validator(mode="before")
    @classmethod
    def _fine_tuning_defaults(cls, raw: Any) -> Any:
        for key, defaults in FINE_TUNING.items():
            if isinstance(raw, dict) and raw.get(key) is not None:
                return defaults | raw
        return raw

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> Self:
        network = ("options", "input_size", "mean", "std", "checkpoint", "pretrained")
        training = ("adversarial", "worst_stain", "noise")
        for is_kind, keys, reason in (
            (self.start_from, network, "the entry under `start_from` describes the model; remove this key"),
            (self.encoder, ("checkpoint", "pretrained"), "an encoder brings its own weights; remove this key"),
            (self.encoder, training, "an encoder is frozen, or fine-tuned by `fare`; remove this key"),
            (self.is_imported, training, "your own model is only evaluated; harden it in a new entry with start_from"),
            (self.noise, ("adversarial",), "under `noise`, the attack is noise.smoothadv; remove this key"),
            (self.arch == "histogram", ("noise",), "a histogram cannot be certified; remove this key"),
            (self.arch == "histogram" or self.is_imported, ("balance",), "it applies to training; remove this key"),
            (not self.encoder, ("fare", "embedding"), "it applies to an `encoder`; remove this key"),
        ):
            for key in keys if is_kind else ():
                if getattr(self, key) != Classifier.model_fields[key].default:
                    raise KeyedError(key, reason)
        return self

    @model_validator(mode="after")
    def _names_one_model(self) -> Self:
        given = [key for key in ("arch", "huggingface", "factory", "encoder", "start_from") if getattr(self, key)]
        if len(given) > 1:
            raise KeyedError(given[1], f"give either {given[0]} or {given[1]}, not both")
        if not given and not self.checkpoint:
            raise KeyedError("arch", "name an architecture, such as resnet50, wasa_tiny or dct_tiny")
        if self.huggingface and self.checkpoint:
            raise KeyedError("checkpoint", "a Hugging Face model brings its own weights; remove this key")
        if self.checkpoint_key and not self.checkpoint:
            raise KeyedError("checkpoint_key", "it chooses among the weights in a `checkpoint`; give one")
        if self.factory and ":" not in self.factory:
            raise KeyedError("factory", "write it as file.py:function")
        if self.pretrained and (self.is_imported or self.arch in FAMILIES or str(self.arch).startswith("torchvision:")):
            raise KeyedError("pretrained", "only a timm architecture trained here can start from it; set it to false")
        if self.classes and not self.is_imported:
            raise KeyedError("classes", "a model trained here takes its classes from the data; remove this key")
        if (self.factory or (self.arch and self.checkpoint)) and not self.classes:
            raise KeyedError("classes", "list the class names in the order of your model's outputs")
        return self
