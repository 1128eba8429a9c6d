"""From a model's name to an engine, on the fastest device and in the fastest sound dtype."""

from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import set_tqdm_hook

from surefit.base.errors import ContractError, ProviderError
from surefit.local.chat import Chat
from surefit.local.engine import Engine
from surefit.local.network import network_for


def load(name: str, device: str | None, dtype: str | None) -> Engine:
    # The hub's download bars stay; the bar for reading weights would only break into the caller's own output.
    hook = set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        place = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype or best_dtype(place), trust_remote_code=False)
        model.to(place)
    except Exception as error:  # transformers, the hub and torch each have many of their own
        cause = str(error).strip().partition("\n")[0]
        remedy = "the folder" if Path(name).is_dir() else "the name and the connection, or name a folder that holds it"
        raise ProviderError(f"Cannot load {name}: check {remedy}. ({cause})") from error
    finally:
        set_tqdm_hook(hook)
    if not tokenizer.chat_template:
        raise ContractError(f"{name} has no chat template. Name a chat or instruct model.")
    return Engine(network_for(model), Chat(tokenizer, model))


def best_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if device.type == "cpu":
        native = any(torch.cpu.get_capabilities().get(feature) for feature in ("amx_bf16", "avx512_bf16"))
    else:
        native = device.type != "cuda" or torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float32
