"""Weights kept in 16 bits on a CPU that computes in 32. Decoding waits mostly for memory, so this speeds it up."""

import torch
from torch import Tensor


class _HalfLinear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight, linear.bias)

    def forward(self, states: Tensor) -> Tensor:
        product: Tensor = torch.ops.quantized.linear_dynamic_fp16(states, self._packed)
        return product


def can_halve(model: torch.nn.Module) -> bool:
    weight = next(model.parameters())
    is_x86 = torch.backends.quantized.engine in ("x86", "fbgemm")
    return is_x86 and (weight.device.type, weight.dtype) == ("cpu", torch.float32)


def halve(module: torch.nn.Module) -> None:
    for name, child in module.named_children():
        if type(child) is torch.nn.Linear:
            setattr(module, name, _HalfLinear(child))
        else:
            halve(child)
