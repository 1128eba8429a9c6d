"""A transformers encoder with two heads: a tag for each word and passage, and a score for each choice."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from logging import ERROR
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from surefit.base.errors import ContractError
from surefit.encoder.fields import Field
from surefit.encoder.words import LATER_TOKEN, Words
from surefit.local.loading import best_device, reading, without_bars
from surefit.local.trained import MARK

HEADS = "model-heads.safetensors"
WINDOW, MARGIN = 128, 12
"""In tokens: the most that one pass reads, and how much of that on each side is only context."""
BEGIN, INSIDE, END, SINGLE = range(4)
"""A word's tags. Their scores are log-odds against its being in no passage."""
NEVER = -1e9
FROZEN_SHARE = 1 / 3
"""The lowest layers read words alike for any task. They stay as they are, and need no backward pass."""

_MOST_PIECES, _LONGEST_WORD = 6, 40
_CPU_TOKENS, _GPU_TOKENS = 256, 16_384
"""Of one pass. A CPU is at full speed with few, and so pads little."""
_SHARPNESS = 20.0
_SHAPE_PARTS = torch.block_diag(  # type: ignore[no-untyped-call]
    torch.ones(1), torch.eye(3)[torch.cartesian_prod(*[torch.arange(3)] * 3)].flatten(1), torch.ones(1)
)
"""Each shape as its case and its two gaps, so that a rare one shares what the others have learned."""


class Window(NamedTuple):
    ids: list[int]
    shapes: list[int]
    firsts: list[int]
    """The first token of each word that this window answers for."""
    start: int
    """Which word of the text the first of those is."""


class Logits(NamedTuple):
    tags: Tensor
    """Words by passages by tags."""
    choices: Tensor
    """Those of all choices, end to end."""


class Heads(nn.Module):
    def __init__(self, width: int, fields: Sequence[Field]) -> None:
        super().__init__()
        tags = 4 * sum(field.is_passage for field in fields)
        choices = sum(len(field.answers) for field in fields if not field.is_passage)
        self.shapes = nn.Parameter(torch.zeros(_SHAPE_PARTS.shape[1], width))
        self.tags, self.tag_bias = nn.Parameter(torch.zeros(tags, width)), nn.Parameter(torch.full([tags], -3.0))
        self.choices, self.choice_bias = nn.Parameter(torch.zeros(choices, width)), nn.Parameter(torch.zeros(choices))

    def choose(self, pooled: Tensor) -> Tensor:
        return nn.functional.linear(_SHARPNESS * pooled, self.choices, self.choice_bias)


class _EightBit(nn.Module):
    """A linear layer in integers. Each token has a scale of its own, so no row's answer depends on its batch.

    Inputs take 7 bits, since with 8 the sums overflow on a processor without VNNI.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self._scales = weight.abs().amax(1).clamp(min=1e-8) / 127
        self._zeros, self._middle = torch.zeros(len(weight), dtype=torch.long), torch.tensor(64.5)
        self._packed = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round().to(torch.int8), None)
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()

    def forward(self, states: Tensor) -> Tensor:
        steps = states.abs().amax(-1, keepdim=True).clamp_(min=1e-8) / 63
        levels = torch.addcdiv(self._middle, states, steps).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 64, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, product, steps)


class Network(nn.Module):
    """`source` is a base model, or a folder that `save` wrote."""

    def __init__(self, source: str, fields: Sequence[Field], device: str | None = None) -> None:
        super().__init__()
        verbosity = logging.get_verbosity()
        with reading(source), without_bars():
            logging.set_verbosity(ERROR)  # or it lists the base model's own head, which is not wanted
            try:
                self.tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
                self.body = AutoModel.from_pretrained(source, dtype=torch.float32, trust_remote_code=False)
            finally:
                logging.set_verbosity(verbosity)
            self.fields, self.heads = fields, Heads(self.body.config.hidden_size, fields)
            if hasattr(self.body.config, MARK):
                self.heads.load_state_dict(load_file(Path(source, HEADS)))
            self.device = best_device(device)
            self.to(self.device).eval()
        self.layers = _layers(self.body, source)
        self.frozen = int(FROZEN_SHARE * len(self.layers))
        self.layers[self.frozen].register_forward_pre_hook(self._add_shapes)
        self._pieces = lru_cache(100_000)(self._tokenize)

    def quantize(self) -> None:
        """For answering only, and only where torch has the kernel."""
        if self.device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
            for name in [name for name, module in self.layers.named_modules() if type(module) is nn.Linear]:
                self.layers.set_submodule(name, _EightBit(self.layers.get_submodule(name)))  # type: ignore[arg-type]

    def save(self, folder: Path) -> None:
        setattr(self.body.config, MARK, True)
        with without_bars():
            self.body.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        save_file(self.heads.state_dict(), folder / HEADS)

    def windows(self, words: Words) -> list[Window]:
        """Each word belongs to one window, which also reads some of the words before and after its own."""
        ids: list[int] = []
        shapes, firsts = list[int](), list[int]()
        for word, shape in zip(words.words, words.shapes(), strict=True):
            pieces = self._pieces(word[:_LONGEST_WORD])
            firsts.append(len(ids))
            ids += pieces
            shapes += [shape, *[LATER_TOKEN] * (len(pieces) - 1)]
        count = 1 if len(ids) <= WINDOW - 2 else -(-len(ids) // (WINDOW - 2 - 2 * MARGIN))
        size, owned = -(-len(ids) // count), [list[int]() for _ in range(count)]
        for first in firsts:
            owned[first // size].append(first)
        windows, start, (opening, closing) = [], 0, self._edges
        for number, own in enumerate(owned):
            at = max(min(number * size - MARGIN, len(ids) - size - 2 * MARGIN), 0)
            part = slice(at, at + size + 2 * MARGIN)
            places = [first - at + 1 for first in own]
            windows.append(Window([opening, *ids[part], closing], [0, *shapes[part], 0], places, start))
            start += len(own)
        return windows

    def forward(self, texts: Sequence[Sequence[Window]]) -> list[Logits]:
        """For each text, from its windows. Any one window can make the case for a choice."""
        windows = [window for text in texts for window in text]
        read: dict[int, tuple[Tensor, Tensor]] = {}
        for batch in self._batches(windows):
            states, pooled = self._read([windows[index] for index in batch])
            states = nn.functional.dropout(states, 0.1, self.training)
            tags = nn.functional.linear(states, self.heads.tags, self.heads.tag_bias)
            read |= zip(batch, zip(tags.cpu(), self.heads.choose(pooled).cpu(), strict=True), strict=True)
        results, logits = (read[index] for index in range(len(windows))), []
        for text in texts:
            own = [(tags[window.firsts], choices) for window, (tags, choices) in zip(text, results, strict=False)]
            tags, choices = own[0]
            if len(own) > 1:
                tags, choices = torch.cat([each[0] for each in own]), torch.stack([each[1] for each in own]).amax(0)
            logits.append(Logits(tags.view(len(tags), len(self.heads.tags) // 4, 4), choices))
        return logits

    @torch.no_grad()
    def means(self, texts: Sequence[Sequence[Window]]) -> Tensor:
        """For each text, what its choices are made from, as the mean over its windows."""
        windows, means = [window for text in texts for window in text], dict[int, Tensor]()
        for batch in self._batches(windows):
            means |= zip(batch, self._read([windows[index] for index in batch])[1], strict=True)
        in_order = torch.stack([means[index] for index in range(len(windows))])
        return torch.stack([own.mean(0) for own in in_order.split([*map(len, texts)])])  # type: ignore[no-untyped-call]

    def _read(self, windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
        """The state of each token, and each window's mean as a unit vector."""
        width = max(len(window.ids) for window in windows)

        def padded(rows: Iterator[list[int]], filler: int) -> Tensor:
            return torch.tensor([row + [filler] * (width - len(row)) for row in rows], device=self.device)

        ids = padded((window.ids for window in windows), self.tokenizer.pad_token_id or 0)
        mask = padded(([1] * len(window.ids) for window in windows), 0)
        self._shapes = padded((window.shapes for window in windows), 0)
        states = self.body(input_ids=ids, attention_mask=mask).last_hidden_state
        return states, nn.functional.normalize((states * mask[..., None]).sum(1))

    def _batches(self, windows: Sequence[Window]) -> Iterator[list[int]]:
        """Windows of like length, by their index."""
        room, batch = _CPU_TOKENS * (1 + self.training) if self.device.type == "cpu" else _GPU_TOKENS, list[int]()
        for index in sorted(range(len(windows)), key=lambda index: len(windows[index].ids)):
            if batch and (len(batch) + 1) * len(windows[index].ids) > room:
                yield batch
                batch = []
            batch.append(index)
        yield batch

    def _add_shapes(self, layer: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """They enter above the frozen layers, so that no gradient has to pass through those."""
        return inputs[0] + _SHAPE_PARTS.to(self.device)[self._shapes] @ self.heads.shapes, *inputs[1:]

    def _tokenize(self, word: str) -> list[int]:
        """As after a space, but with no token for the space itself: that would double a Chinese text."""
        pieces: list[int] = self.tokenizer.encode(
            f" {word.encode(errors='replace').decode()}", add_special_tokens=False
        )
        if len(pieces) > 1 and not str(self.tokenizer.decode(pieces[:1])).strip():
            del pieces[0]
        return pieces[:_MOST_PIECES] or [self.tokenizer.unk_token_id]

    @property
    def _edges(self) -> tuple[int, int]:
        return self.tokenizer.cls_token_id, self.tokenizer.sep_token_id


def _layers(body: Any, source: str) -> nn.ModuleList:
    for module in body.modules():
        if isinstance(module, nn.ModuleList) and len(module) == body.config.num_hidden_layers:
            return module
    raise ContractError(f"{source} is an encoder of a kind that surefit cannot train. Name one of the BERT family.")


def passage_scores(tags: Tensor, longest: int) -> Tensor:
    """Passages by first word by length less one: the sum of the run's tags, which is its log-odds against none."""
    begin, inside, end, single = tags.permute(2, 1, 0)
    so_far = inside.cumsum(1)
    closing = nn.functional.pad(end + so_far - inside, (0, longest), value=NEVER).unfold(1, longest, 1)[:, :-1, 1:]
    return torch.cat([single[..., None], (begin - so_far)[..., None] + closing], 2)
