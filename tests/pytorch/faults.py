"""Plants one fault in one submodule. To `diff`, that is the same as an export with the opposite fault."""

import copy
import random

import torch
from torch import nn

ACTIVATIONS = (nn.ReLU, nn.ReLU6, nn.SiLU, nn.GELU, nn.Tanh, nn.Sigmoid, nn.Hardswish, nn.Hardsigmoid, nn.ELU)


def _weight(module):
    return next((each for name, each in module.named_parameters(recurse=False) if "weight" in name), None)


def _has(*names):
    return lambda module: all(getattr(module, name, None) is not None for name in names)


# For each kind of fault: the modules that it applies to, and how it is planted.
FAULTS = {
    "weights 3% off": (
        lambda m: _weight(m) is not None,
        lambda m: _weight(m).mul_(1 + 0.03 * torch.randn_like(_weight(m))),
    ),
    "other weights": (
        lambda m: _weight(m) is not None,
        lambda m: _weight(m).normal_(0, _weight(m).square().mean() ** 0.5),
    ),
    "no bias": (lambda m: isinstance(getattr(m, "bias", None), torch.Tensor), lambda m: m.bias.zero_()),
    "epsilon": (_has("eps"), lambda m: setattr(m, "eps", 0.1)),
    "activation": (
        lambda m: isinstance(m, (*ACTIVATIONS, nn.LeakyReLU)),
        lambda m: setattr(m, "forward", _leaky.__get__(m)),
    ),
    "flipped kernel": (
        lambda m: isinstance(m, nn.Conv2d) and m.kernel_size[0] > 1,
        lambda m: m.weight.copy_(m.weight.flip(2, 3)),
    ),
    "padding mode": (
        lambda m: isinstance(m, nn.Conv2d) and m.padding[0] > 0,
        lambda m: setattr(m, "padding_mode", "replicate"),
    ),
    "align_corners": (lambda m: isinstance(m, nn.Upsample), lambda m: setattr(m, "align_corners", True)),
    "softmax axis": (lambda m: isinstance(m, nn.Softmax | nn.LogSoftmax), lambda m: setattr(m, "dim", -2)),
}


def _leaky(self, x):
    return nn.functional.leaky_relu(x, 0.3)


@torch.no_grad()
def with_fault(module, kind, name, seed=0):
    torch.manual_seed(seed)
    faulty = copy.deepcopy(module)
    FAULTS[kind][1](faulty.get_submodule(name))
    return faulty


def planted(module, each_kind, seed=0):
    """The kind of fault, the name of the submodule, and a copy of the module that has it there."""
    chooser = random.Random(seed)
    for kind, (applies, _) in FAULTS.items():
        names = [name for name, each in module.named_modules() if name and applies(each)]
        for name in chooser.sample(names, min(each_kind, len(names))):
            yield kind, name, with_fault(module, kind, name, seed)
