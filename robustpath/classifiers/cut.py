"""A timm backbone without its later stages. On small tiles those cost most of the time and add little."""

from typing import Any

import timm
from timm.layers import ClassifierHead
from torch import Tensor, nn


class CutBackbone(nn.Module):
    """The layers up to timm's feature map number `stage`, average pooling, and a linear head."""

    def __init__(self, arch: str, stage: int, num_classes: int, **arguments: Any) -> None:
        super().__init__()
        self.body: Any = timm.create_model(arch, features_only=True, out_indices=(stage,), **arguments)
        self.pretrained_cfg = self.body.pretrained_cfg
        layout = getattr(self.body, "output_fmt", "NCHW")
        self.head = ClassifierHead(self.body.feature_info.channels()[-1], num_classes, input_fmt=layout)

    def forward_features(self, inputs: Tensor) -> Tensor:
        return self.body(inputs)[-1]

    def forward_head(self, maps: Tensor, pre_logits: bool = False) -> Tensor:
        return self.head(maps, pre_logits)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(inputs))
