"""A device that computes on the CPU, and refuses what a GPU refuses: tensors or generators from the wrong place."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE, CPU = torch.device("xpu"), torch.device("cpu")  # a kind that this torch knows and has no driver for
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "view_as", "expand_as", "reshape_as", "grad"}


def is_there(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "is_pretend", False)


def mark(tensor):
    with torch._C.DisableTorchFunction():
        tensor.untyped_storage().is_pretend = True
    return tensor


def is_pretend(device):
    return isinstance(device, str | torch.device) and str(device).startswith(DEVICE.type)


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.place = DEVICE if is_pretend(device) else CPU
        return generator

    def __init__(self, device="cpu"):
        pass

    @property
    def device(self):
        return self.place


class Pretending(TorchFunctionMode):
    """`most_rows` is the largest batch that a convolution has memory for."""

    def __init__(self, most_rows):
        super().__init__()
        self.most_rows, self.refusals = most_rows, 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        given = args[:1] if name == "__deepcopy__" else (args, kwargs)
        tensors = [each for each in tree_leaves(given) if isinstance(each, Tensor)]
        there = any(map(is_there, tensors))
        if name == "__get__" and there and function.__self__.__name__ in ("device", "is_cpu"):
            return DEVICE if function.__self__.__name__ == "device" else False
        if name in ("to", "cpu", "type_as"):
            return self._moved(function, args, kwargs)
        if name in ("numpy", "__array__") and there:
            raise TypeError("a tensor on the device was given to NumPy")
        if name == "conv2d" and there and len(args[0]) > self.most_rows:
            self.refusals += 1
            raise torch.OutOfMemoryError("the pretended device is full")
        self._refuse_mixture(name, args, tensors)
        if kwargs.get("device") is not None and name != "_parse_to":
            there, kwargs["device"] = (
                is_pretend(kwargs["device"]),
                CPU if is_pretend(kwargs["device"]) else kwargs["device"],
            )
        if (generator := kwargs.get("generator")) is not None and (generator.device == DEVICE) != there:
            raise RuntimeError(f"{name} got a generator of another device")
        result = function(*args, **kwargs)
        if there and name not in ("copy_", "__set__"):
            held = {id(each) for each in tensors}
            for each in tree_leaves(tuple(result) if isinstance(result, tuple) else result):
                if isinstance(each, Tensor) and id(each) not in held:
                    mark(each)
        return result

    @staticmethod
    def _refuse_mixture(name, args, tensors):
        if name in ("__getitem__", "__setitem__") and is_there(args[0]):  # positions may come from the CPU
            has_positions = any(
                isinstance(each, Tensor | list) for each in tree_leaves(args[1], lambda x: isinstance(x, list))
            )
            tensors = [args[0], *(each for each in args[2:] if isinstance(each, Tensor) and has_positions)]
        elif name == "__setitem__" and not any(isinstance(each, Tensor) for each in tree_leaves(args[1])):
            return  # a plain copy
        is_scalar_fine = name not in ("stack", "cat")
        places = {is_there(each) for each in tensors if each.ndim or is_there(each) or not is_scalar_fine}
        if len(places) > 1 and name not in MAY_MIX and not name.startswith(("_fused", "_foreach")):
            raise RuntimeError(f"{name} got tensors on the device and on the CPU")

    @staticmethod
    def _moved(function, args, kwargs):
        tensor, *others = args
        named = [each for each in (*others, kwargs.get("device")) if isinstance(each, str | torch.device | Tensor)]
        there = is_there(tensor) and function.__name__ != "cpu"
        if named:
            there = is_there(named[0]) if isinstance(named[0], Tensor) else is_pretend(named[0])
        others = [CPU if is_pretend(each) else each for each in others]
        result = function(tensor, *others, **{key: CPU if is_pretend(each) else each for key, each in kwargs.items()})
        if (is_there(result) and not there) or (there != is_there(tensor) and result is tensor):
            result = result.clone()
        return mark(result) if there else result


@contextmanager
def pretending(most_rows=10**9):
    # A backward pass runs outside the mode, so what it recomputes names the true device.
    unchecked = mock.patch("torch.utils.checkpoint._CheckpointFrame.check_recomputed_tensors_match")
    with mock.patch("torch.Generator", Generator), unchecked, Pretending(most_rows) as mode:
        yield mode
