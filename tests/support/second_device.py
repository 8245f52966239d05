"""A pretend GPU, `cpu:1`, for finding operations that would mix two devices on a real one."""

import traceback

import torch
from torch import Tensor
from torch.nn.attention.bias import CausalBias
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 1)
# These take tensors from two devices on a GPU too.
_ACROSS_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}


def is_on_device(tensor):
    return hasattr(tensor.untyped_storage(), "on_second_device")


def _tensors(*values):
    # A CausalBias only names a mask, and no kernel reads it.
    return [
        t for t in tree_leaves(values) if isinstance(t, Tensor) and not isinstance(t, CausalBias)
    ]


def _placed(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().on_second_device = True
    return result


class SecondDevice(TorchFunctionMode):
    """Marks the storage of each tensor that is made on `DEVICE`, moved there, or computed there."""

    def __init__(self):
        super().__init__()
        self.faults, self.operations = set(), 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if getattr(function, "__self__", None) is Tensor.device:
            return DEVICE if is_on_device(args[0]) else function(*args)
        result = function(*args, **kwargs)
        if name in ("to", "cpu", "as_tensor") and isinstance(args[0], Tensor):
            return self._moved(args[0], result, name, [*args[1:], *kwargs.values()])
        if kwargs.get("device") is not None:
            return _placed(result) if torch.device(kwargs["device"]) == DEVICE else result
        tensors = _tensors(args[:1] if name == "__deepcopy__" else (args, kwargs))
        if name in _ACROSS_DEVICES or not any(map(is_on_device, tensors)):
            return result

        self.operations += 1
        if name in ("__getitem__", "__setitem__") and is_on_device(args[0]):
            tensors = _tensors(args[2:])  # an index may be on the CPU
        on_cpu = [t for t in tensors if t.ndim and not t.is_meta and not is_on_device(t)]
        if on_cpu or name in ("numpy", "__array__"):
            frame = next(
                f for f in traceback.extract_stack()[-2::-1] if "/torch/" not in f.filename
            )
            self.faults.add(f"{name} at {frame.filename}:{frame.lineno}")
        return _placed(result)

    def _moved(self, source, result, name, options):
        wanted = is_on_device(source) and name != "cpu"
        for option in options:
            if isinstance(option, Tensor):
                wanted = is_on_device(option)
            elif isinstance(option, str | torch.device):
                wanted = torch.device(option) == DEVICE
        if result is source and wanted != is_on_device(source):
            result = result.clone()
        return _placed(result) if wanted else result
