"""Changing a model's weights: low-rank adapters on its upper layers, if they fit in the machine."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import peft
import psutil
import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.pytorch_utils import Conv1D

from surefit.base.errors import ConfigError
from surefit.base.jsontext import Json, dumps
from surefit.contract import Contract
from surefit.evaluation import LabelledRow, evaluate
from surefit.exchange import Message, Mode
from surefit.exchange.outcome import Example
from surefit.local import LocalModel
from surefit.local.engine import Engine, window_of
from surefit.local.loading import best_device, best_dtype, load, reading, sees, without_bars
from surefit.local.network import is_packable, network_for
from surefit.local.trained import MARK
from surefit.local.worker import Worker
from surefit.runtime.extractor import Extractor
from surefit.scoring import Score
from surefit.training.data import Encoder, Sample, Schedule
from surefit.training.result import Progress

RANK = 16
FROZEN_SHARE = 1 / 3
"""The lowest layers read words alike for any task. They stay as they are, and need no backward pass."""
_SCALE, _LEARNING_RATE, _WARM_UP = 2, 2e-3, 0.06
_TUNED_WIDTH = 576
"""The hidden size that the learning rate suits. Wider models take smaller steps."""
PLAIN_ATTENTION_TOKENS = 1024
"""On a CPU, plain attention is much faster than the fused kind. Its memory grows with the square of the tokens."""


def fit(model: Any, schedule: Schedule) -> Iterator[float]:
    """Train `model` in place, and give each step's loss for a token."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        adapted = peft.get_peft_model(model, _adapters(model))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=0, fused=True)
    rate = _LEARNING_RATE * min(1, _TUNED_WIDTH / model.config.get_text_config().hidden_size) ** 0.5
    total, attention = len(schedule.steps), model.config._attn_implementation
    for done, step in enumerate(schedule.steps):
        optimizer.param_groups[0]["lr"] = rate * min((done + 1) / _WARM_UP, (total - done) / (1 - _WARM_UP)) / total
        mean = 0.0
        for pack in _packs(step, model.config):
            is_plain = model.device.type == "cpu" and schedule.size_of(pack) <= PLAIN_ATTENTION_TOKENS
            model.set_attn_implementation("eager" if is_plain else attention)
            with torch.autocast(model.device.type, model.dtype, enabled=model.dtype != torch.float32):
                loss = answer_loss(model, pack, schedule.shared)
            (loss / len(step)).backward()  # type: ignore[no-untyped-call]
            mean += loss.item() / sum(len(sample.answer) for sample in step)
        if not torch.nn.utils.clip_grad_norm_(weights, 1.0).isfinite():
            raise ConfigError("Training failed, as the model's numbers overflowed. Try another base model.")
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
        and not (name.endswith("out_proj") and "mamba" in model.config.model_type)  # its kernels bypass adapters
    }
    is_transposed = any(isinstance(module, Conv1D) for module in targets.values())
    return peft.LoraConfig(r=RANK, lora_alpha=_SCALE * RANK, target_modules=[*targets], fan_in_fan_out=is_transposed)


def _packs(step: list[Sample], config: Any) -> list[list[Sample]]:
    """The whole step in one pass, where a mask is enough to keep its samples apart."""
    window = getattr(config, "sliding_window", None) or torch.inf
    if is_packable(config) and max(sample.size for sample in step) <= window:
        return [step]
    return [[sample] for sample in step]


def answer_loss(model: Any, pack: Sequence[Sample], shared: int) -> Tensor:
    """The summed loss of the answers' tokens. The samples lie end to end after one copy of their prefix."""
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
    answers = tensor([token for sample in pack for token in sample.answer])
    with torch.autocast(model.device.type, enabled=False):  # it would copy all the logits to 32 bits
        return torch.nn.functional.cross_entropy(logits.squeeze(0), answers, reduction="none").float().sum()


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
            raise ConfigError(
                f"{self._name} is too large to train on this machine: it needs about {needed / _GIGABYTE:,.1f} GB of "
                f"memory, and {self._free / _GIGABYTE:,.1f} GB are free. Use {remedy}."
            )


def _free_bytes(device: torch.device) -> int:
    if device.type in ("cpu", "mps"):  # Apple's GPUs share the main memory
        return int(psutil.virtual_memory().available)
    return torch.accelerator.get_memory_info(device)[0]


_USUAL_TOKENS = 256


class Trainer:
    """A model in memory that is asked and trained in turn."""

    def __init__(self, base: LocalModel, tell: Callable[[Progress], object]) -> None:
        with reading(base.source):
            device = best_device(base.device)
            dtype = getattr(torch, base.dtype) if base.dtype else best_dtype(device)
        if sees(base.source):
            raise ConfigError(f"{base.name} reads images, and only a model of text can be trained.")
        self._memory = Memory(base.source, device, dtype)
        self._memory.require(_USUAL_TOKENS)
        self._weights, self._chat = load(base.source, device, dtype)
        self._attention, self._tell = self._weights.config._attn_implementation, tell

    def schedule(
        self, examples: Sequence[Example], opening: Sequence[Message], write: Callable[[Json], str], epochs: int | None
    ) -> Schedule:
        schedule = Encoder(self._chat, opening, write, window_of(self._weights)).schedule(examples, epochs)
        self._memory.require(max(map(schedule.size_of, schedule.steps)))
        return schedule

    def train(self, schedule: Schedule) -> None:
        self._tell(Progress("Training", 0, len(schedule.steps)))
        for done, loss in enumerate(fit(self._weights, schedule), 1):
            self._tell(Progress("Training", done, len(schedule.steps), loss))

    def score(
        self, stage: str, model: LocalModel, contract: Contract[Any], rows: Sequence[Example], **options: Any
    ) -> Score:
        """The first answers of `model`, were it to have the weights as they are now."""
        # A token is at least a byte. Without a limit, an untrained model may go on for minutes.
        limit = 64 + max(len(dumps(row.expected).encode(errors="replace")) for row in rows)
        worker, in_memory = Worker(lambda: Engine(network_for(self._weights), self._chat)), copy.copy(model)
        in_memory.answering = worker.answering  # type: ignore[method-assign]
        extractor = Extractor(contract, in_memory, retries=0, max_tokens=limit, mode=Mode.SCHEMA, **options)
        self._tell(Progress(stage, 0, len(rows)))
        with worker.thread:
            batch = evaluate(
                extractor,
                [LabelledRow(*row) for row in rows],
                on_progress=lambda tally: tally.done and self._tell(Progress(stage, tally.done, len(rows))),
            )
        self._weights.set_attn_implementation(self._attention)
        assert batch.score
        return batch.score

    def save(self, folder: Path) -> None:
        setattr(self._weights.config, MARK, True)
        with without_bars():
            self._weights.save_pretrained(folder)
        self._chat.tokenizer.save_pretrained(folder)
