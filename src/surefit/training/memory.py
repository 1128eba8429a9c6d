"""Whether a training fits in the machine, told before the weights are fetched."""

import psutil
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from surefit.base.errors import ContractError
from surefit.local.loading import reading
from surefit.training.fitting import FROZEN_SHARE, PLAIN_ATTENTION_TOKENS

_GIGABYTE = 10**9


class Memory:
    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        with reading(name), torch.device("meta"):
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            outline = AutoModelForCausalLM.from_config(config, trust_remote_code=False)  # type: ignore[no-untyped-call]
        sizes = config.get_text_config()
        widened = getattr(sizes, "intermediate_size", None) or 4 * sizes.hidden_size
        attended = getattr(sizes, "num_attention_heads", 0) * PLAIN_ATTENTION_TOKENS if device.type == "cpu" else 0
        kept_by_layer = 4 * (12 * sizes.hidden_size + 4 * widened + 2 * attended)
        self._name, self._free = name, _free_bytes(device)
        self._weights = outline.num_parameters() * dtype.itemsize
        self._token = sizes.num_hidden_layers * (1 - FROZEN_SHARE) * kept_by_layer + 4 * sizes.vocab_size

    def require(self, tokens: int) -> None:
        """Refuse if a pass over this many tokens would not fit beside the weights."""
        if (needed := self._weights + tokens * self._token) > self._free:
            remedy = "a smaller model" if self._weights > needed / 2 else "shorter examples or a smaller model"
            raise ContractError(
                f"{self._name} is too large to train on this machine: it needs about {needed / _GIGABYTE:,.1f} GB of "
                f"memory, and {self._free / _GIGABYTE:,.1f} GB are free. Use {remedy}."
            )


def _free_bytes(device: torch.device) -> int:
    if device.type in ("cpu", "mps"):  # Apple's GPUs share the main memory
        return int(psutil.virtual_memory().available)
    return torch.accelerator.get_memory_info(device)[0]
