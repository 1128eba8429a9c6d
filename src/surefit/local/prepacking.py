"""Weights laid out once for a CPU's kernels, in 16 bits. Decoding waits mostly for memory, so this speeds it up."""

import torch
from torch import Tensor


class _Halved(torch.nn.Module):
    """For a CPU that computes in 32 bits."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(linear.weight, linear.bias)

    def forward(self, states: Tensor) -> Tensor:
        product: Tensor = torch.ops.quantized.linear_dynamic_fp16(states, self._packed)
        return product


class _Reordered(torch.nn.Module):
    """For bfloat16, whose weights oneDNN would otherwise lay out anew in each pass."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._packed, self._bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 64), linear.bias

    def forward(self, states: Tensor) -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(states, self._packed, self._bias, "none", [], "")
        return product


def prepack(model: torch.nn.Module) -> bool:
    """Replace the linear layers, if torch has a kernel for this processor and dtype."""
    weight = next(model.parameters())
    kind = {torch.float32: _Halved, torch.bfloat16: _Reordered}.get(weight.dtype)
    if not kind or weight.device.type != "cpu" or torch.backends.quantized.engine not in ("x86", "fbgemm"):
        return False
    if kind is _Reordered and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return False
    for name in [name for name, module in model.named_modules() if type(module) is torch.nn.Linear]:
        model.set_submodule(name, kind(model.get_submodule(name)))  # type: ignore[arg-type]
    return True
