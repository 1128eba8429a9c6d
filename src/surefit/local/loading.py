"""From a model's name to its weights, on the fastest device and in the fastest sound dtype."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer
from transformers.utils.logging import set_tqdm_hook

from surefit.base.errors import ContractError, ProviderError
from surefit.local.chat import SEEING, ChatCodec
from surefit.local.engine import Engine
from surefit.local.network import is_packable, network_for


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


def load_engine(name: str, device: str | None, dtype: str | None) -> Engine:
    with reading(name):
        place = best_device(device)
    model, chat = load(name, place, dtype or best_dtype(place))
    if dtype is None and is_packable(model.config):
        prepack(model)
    return Engine(network_for(model), chat)


def load(name: str, device: torch.device, dtype: str | torch.dtype) -> tuple[Any, ChatCodec]:
    tokenizer = load_tokenizer(name)
    kind = AutoModelForImageTextToText if sees(name) else AutoModelForCausalLM
    with reading(name), without_bars():
        model = kind.from_pretrained(name, dtype=dtype, trust_remote_code=False)
        model.to(device)
    return model, ChatCodec(tokenizer, model)


def load_tokenizer(name: str) -> Any:
    with reading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if not tokenizer.chat_template:
        raise ContractError(f"{name} has no chat template. Name a chat model, or train an encoder first.")
    return tokenizer


def sees(name: str) -> bool:
    with reading(name):
        return AutoConfig.from_pretrained(name, trust_remote_code=False).model_type in SEEING


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers, the hub and torch each have many of their own
        cause = str(error).strip().partition("\n")[0]
        remedy = "the folder" if Path(name).is_dir() else "the name and the connection, or name a folder that holds it"
        raise ProviderError(f"Cannot load {name}: check {remedy}. ({cause})") from error


@contextmanager
def without_bars() -> Iterator[None]:
    """The hub's download bars stay; those for reading and writing weights would break into the caller's output."""
    hook = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(hook)


def best_device(named: str | None) -> torch.device:
    return torch.device(named or torch.accelerator.current_accelerator(check_available=True) or "cpu")


def best_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if device.type == "cpu":
        native = any(torch.cpu.get_capabilities().get(feature) for feature in ("amx_bf16", "avx512_bf16"))
    else:
        native = device.type != "cuda" or torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32
