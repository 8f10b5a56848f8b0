"""DCT-HistoTransformer: attention over low frequencies, beside mobile convolutions."""

from robustpath.classifiers.dct.net import DCTHistoTransformer, build

__all__ = ["DCTHistoTransformer", "build"]
