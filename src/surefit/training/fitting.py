"""Changing a model's weights. Low-rank adapters on its upper layers are trained, and then merged into it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import peft
import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from surefit.base.errors import ContractError
from surefit.local.network import is_packable
from surefit.training.lessons import Course, Lesson

RANK = 16
FROZEN_SHARE = 1 / 3
"""The lowest layers read words alike for any task. They stay as they are, and need no backward pass."""
_SCALE, _LEARNING_RATE, _WARM_UP = 2, 2e-3, 0.06
_TUNED_WIDTH = 576
"""The hidden size that the learning rate suits. Wider models take smaller steps."""
PLAIN_ATTENTION_TOKENS = 1024
"""On a CPU, plain attention is much faster than the fused kind. Its memory grows with the square of the tokens."""


def fit(model: Any, course: Course) -> Iterator[float]:
    """Train `model` in place, and give each step's loss for a token."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        adapted = peft.get_peft_model(model, _adapters(model))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=0, fused=True)
    rate = _LEARNING_RATE * min(1, _TUNED_WIDTH / model.config.get_text_config().hidden_size) ** 0.5
    total, attention = len(course.steps), model.config._attn_implementation
    for done, step in enumerate(course.steps):
        optimizer.param_groups[0]["lr"] = rate * min((done + 1) / _WARM_UP, (total - done) / (1 - _WARM_UP)) / total
        mean = 0.0
        for pack in _packs(step, model.config):
            is_plain = model.device.type == "cpu" and course.size_of(pack) <= PLAIN_ATTENTION_TOKENS
            model.set_attn_implementation("eager" if is_plain else attention)
            with torch.autocast(model.device.type, model.dtype, enabled=model.dtype != torch.float32):
                loss = answer_loss(model, pack, course.shared)
            (loss / len(step)).backward()  # type: ignore[no-untyped-call]
            mean += loss.item() / sum(len(lesson.answer) for lesson in step)
        if not torch.nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
            raise ContractError("Training failed, as the model's numbers overflowed. Try another base model.")
        optimizer.step()
        optimizer.zero_grad()
        yield mean
    adapted.merge_and_unload()
    model.set_attn_implementation(attention)


def _adapters(model: Any) -> peft.LoraConfig:
    lowest = int(FROZEN_SHARE * model.config.get_text_config().num_hidden_layers)
    targets = {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D)
        and (layer := re.search(r"\.(\d+)\.", name))
        and int(layer[1]) >= lowest
    }
    is_transposed = any(isinstance(module, Conv1D) for module in targets.values())
    return peft.LoraConfig(r=RANK, lora_alpha=_SCALE * RANK, target_modules=[*targets], fan_in_fan_out=is_transposed)


def _packs(step: list[Lesson], config: Any) -> list[list[Lesson]]:
    """The whole step in one pass, where a mask is enough to keep its lessons apart."""
    window = getattr(config, "sliding_window", None) or torch.inf
    if is_packable(config) and max(lesson.size for lesson in step) <= window:
        return [step]
    return [[lesson] for lesson in step]


def answer_loss(model: Any, pack: Sequence[Lesson], shared: int) -> Tensor:
    """The summed loss of the answers' tokens. The lessons lie end to end after one copy of their prefix."""
    tokens, positions, owners = pack[0].question[:shared], [*range(shared)], [-1] * shared
    predicting: list[int] = []
    for owner, (question, answer) in enumerate(pack):
        own = question[shared:] + answer[:-1]
        tokens += own
        positions += range(shared, shared + len(own))
        owners += [owner] * len(own)
        predicting += range(len(tokens) - len(answer), len(tokens))

    def tensor(numbers: list[int]) -> Tensor:
        return torch.tensor(numbers, device=model.device)

    packing = {}
    if len(pack) > 1:
        owned = tensor(owners)
        visible = ((owned[:, None] == owned) | (owned < 0)).tril()
        mask = torch.zeros_like(visible, dtype=model.dtype).masked_fill_(~visible, -torch.inf)
        packing = {"attention_mask": mask[None, None], "position_ids": tensor(positions)[None]}
    logits = model(tensor(tokens)[None], logits_to_keep=tensor(predicting), use_cache=False, **packing).logits
    answers = tensor([token for lesson in pack for token in lesson.answer])
    with torch.autocast(model.device.type, enabled=False):  # it would copy all the logits to 32 bits
        return torch.nn.functional.cross_entropy(logits.squeeze(0), answers, reduction="none").float().sum()
