"""WaSA-Net: wavelet tokens, sparse attention with prior tokens, and fusion across frequency bands."""

from robustpath.classifiers.wasa.net import WaSANet, build

__all__ = ["WaSANet", "build"]
