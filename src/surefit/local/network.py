"""Running a transformers model on many token sequences, each of which goes on from where it stopped."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
from torch import Tensor
from transformers import AttentionInterface

from surefit.base.errors import ContractError

_FEW_TOKENS = 16
_BLOCK_TOKENS = 64
"""Sequences attend in blocks: larger ones read a shared prefix less often, but compare more tokens in vain."""


@dataclass(eq=False)
class Context:
    """The tokens that the network has read of one sequence, and what it remembers of them."""

    length: int = 0
    memory: Any = None
    tokens: list[int] = field(default_factory=list)
    """All that it has read, for a model that must at times start over."""
    pixels: Mapping[str, Tensor] = field(default_factory=dict)
    """The images that belong to the tokens to be read next, as the model's own arguments."""


Feed = tuple[Context, list[int]]


class Network:
    """Reads sequences one after another, each with transformers' own cache."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._rope_switch = _rope_switch(model.config)

    def fork(self, context: Context) -> Context:
        return Context(context.length, copy.deepcopy(context.memory), [*context.tokens])

    def read(self, feeds: Sequence[Feed]) -> Tensor:
        """Extend each context by its tokens, and give the logits of what follows each."""
        logits = []
        for context, tokens in feeds:
            context.tokens += tokens
            is_singly = context.length and self._resumes_singly
            if context.length <= self._rope_switch < len(context.tokens) or (is_singly and len(tokens) > _FEW_TOKENS):
                context.memory, pieces = None, [context.tokens]
            else:
                pieces = [[token] for token in tokens] if is_singly else [tokens]
            for piece in pieces:
                last, context.memory = self._pass(piece, context.memory, context.pixels)
            context.length, context.pixels = len(context.tokens), {}
            logits.append(last)
        return torch.stack(logits)

    def _pass(self, tokens: list[int], cache: Any, pixels: Mapping[str, Tensor] = {}) -> tuple[Tensor, Any]:
        ids = torch.tensor([tokens], device=self.model.device)
        pixels = {name: each.to(self.model.device) for name, each in pixels.items()}
        output = self.model(ids, cache=cache, use_cache=True, logits_to_keep=1, **pixels)
        return output.logits[0, -1], output.get("cache")

    @cached_property
    def _resumes_singly(self) -> bool:
        """Whether the model forgets its state when it is given several tokens at once, as Mamba's scan does."""
        if "linear_attention" not in (getattr(self.model.config.get_text_config(), "layer_types", None) or ()):
            return False
        whole, _ = self._pass(tokens := list(range(2, 14)), None)
        resumed = (self._pass(tokens[cut:], self._pass(tokens[:cut], None)[1])[0] for cut in (-1, -2))
        rounding, error = (float((logits - whole).abs().max()) for logits in resumed)
        return error > max(1e-4, 4 * rounding)


def _rope_switch(config: Any) -> float:
    """The length past which long RoPE turns every key anew, so that what was cached no longer holds."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    kinds = (each for each in (rope, *rope.values()) if isinstance(each, dict) and each.get("rope_type") == "longrope")
    return min((each["original_max_position_embeddings"] for each in kinds), default=math.inf)


class PackedNetwork(Network):
    """Reads all sequences in one pass, laid end to end with no padding.

    Each token's keys and values lie in one cell of a pool. A context's memory is the list of its cells, so
    forks share their prefix, and a cell is free as soon as no context lists it. To take tokens back, lower its length.
    """

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        model.set_attn_implementation("surefit")
        self.contexts: WeakSet[Context] = WeakSet()
        self.pools: dict[torch.nn.Module, Tensor] = {}
        self.capacity = 4096

    def fork(self, context: Context) -> Context:
        self.contexts.add(forked := Context(context.length, context.memory))
        return forked

    def read(self, feeds: Sequence[Feed]) -> Tensor:
        """A context may have several feeds, which it reads in turn."""
        sizes = [len(tokens) for _, tokens in feeds]
        cells = self._free_cells(sum(sizes))
        positions: list[int] = []
        stretches: list[_Stretch] = []
        for (context, tokens), own in zip(feeds, cells.split_with_sizes(sizes), strict=True):
            start, context.length = context.length, context.length + len(tokens)
            context.memory = torch.cat([context.memory[:start], own]) if start else own
            self.contexts.add(context)
            positions += range(start, context.length)
            for at in range(start, context.length, _BLOCK_TOKENS):
                stretches.append(_Stretch(context.memory[: min(at + _BLOCK_TOKENS, context.length)], at))
        device = self.model.device
        logits: Tensor = self.model(
            torch.tensor([[token for _, tokens in feeds for token in tokens]], device=device),
            position_ids=torch.tensor([positions], device=device),
            logits_to_keep=torch.tensor(sizes, device=device).cumsum(0) - 1,
            use_cache=False,
            packing=_Packing(self, cells.to(device), [_Block(group, device) for group in _groups(stretches)]),
        ).logits
        return logits[0]

    def _free_cells(self, count: int) -> Tensor:
        free = torch.ones(self.capacity + count, dtype=torch.bool)
        for context in self.contexts:
            if context.length:
                free[context.memory[: context.length]] = False
        cells = free.nonzero()[:count, 0]
        if cells[-1] >= self.capacity:
            self.capacity = max(int(cells[-1]) + 1, self.capacity * 3 // 2)
        return cells

    def store(self, layer: torch.nn.Module, cells: Tensor, states: Tensor) -> Tensor:
        """Write a layer's new states into its pool, and give the pool."""
        pool = self.pools.get(layer, states[:0])
        if len(pool) < self.capacity:
            pool = self.pools[layer] = torch.cat([pool, pool.new_empty(self.capacity - len(pool), *pool.shape[1:])])
        return pool.index_copy_(0, cells, states)


class _Stretch(NamedTuple):
    """Some new tokens of one sequence: the last of its `cells`, from `start` on."""

    cells: Tensor
    start: int


def _groups(stretches: Sequence[_Stretch]) -> Iterator[list[_Stretch]]:
    group: list[_Stretch] = []
    room = _BLOCK_TOKENS
    for stretch in stretches:
        if (size := len(stretch.cells) - stretch.start) > room:
            yield group
            group, room = [], _BLOCK_TOKENS
        group.append(stretch)
        room -= size
    yield group


class _Block:
    """Some sequences' new tokens, the cells that they attend to, and which token may see which cell."""

    def __init__(self, stretches: list[_Stretch], device: torch.device) -> None:
        cells, columns = torch.unique(torch.cat([each.cells for each in stretches]), return_inverse=True)
        rows = []
        for (_, start), own in zip(
            stretches, columns.split_with_sizes([len(each.cells) for each in stretches]), strict=True
        ):
            # Another sequence's cells count as lying in the future.
            positions = torch.full_like(cells, len(own)).index_copy_(0, own, torch.arange(len(own)))
            rows.append(torch.arange(start, len(own))[:, None] - positions)
        self.cells: Tensor = cells.to(device)
        self.distances = torch.cat(rows).to(device)
        self.masks: dict[int | None, Tensor] = {}

    def mask(self, window: int | None, repeats: int, dtype: torch.dtype) -> Tensor:
        if window not in self.masks:
            hidden = ((self.distances < 0) | (self.distances >= (window or torch.inf))).repeat(repeats, 1)
            self.masks[window] = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
        return self.masks[window]


@dataclass
class _Packing:
    network: PackedNetwork
    cells: Tensor
    blocks: list[_Block] = field(default_factory=list)


def _attend(
    layer: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packing: _Packing,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """One layer's attention, as transformers' `AttentionInterface` asks for it."""
    pool = packing.network.store(layer, packing.cells, torch.cat([key, value], -1)[0].transpose(0, 1))
    heads, key_heads, width = query.shape[1], key.shape[1], key.shape[-1]
    outputs = []
    sizes = [len(block.distances) for block in packing.blocks]
    for block, queries in zip(packing.blocks, query.split_with_sizes(sizes, 2), strict=True):
        states = pool.index_select(0, block.cells).transpose(0, 1)
        mask = block.mask(sliding_window, heads // key_heads, query.dtype)
        # The heads that share their keys go as one, with that many times the rows, so the keys are read once.
        rows = queries.reshape(key_heads, -1, width)
        output = _weighted(rows, states[..., :width], states[..., width:], mask, scaling or width**-0.5)
        outputs.append(output.reshape(1, heads, len(block.distances), -1).transpose(1, 2))
    return torch.cat(outputs, 1), None


def _weighted(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float) -> Tensor:
    if queries.is_cpu and queries.dtype == torch.bfloat16:  # there the fused kernel takes about twice as long
        return (queries * scale @ keys.mT).add_(mask).softmax(-1) @ values
    return torch.nn.functional.scaled_dot_product_attention(queries[None], keys[None], values[None], mask, scale=scale)


AttentionInterface.register("surefit", _attend)

_PACKABLE = frozenset({"llama", "mistral", "qwen2", "qwen3", "qwen3_moe", "gemma3_text", "smollm3", "granite", "olmo2"})
"""Architectures whose tokens meet only in plain or sliding attention. In any other, packing could mix calls up."""


def is_packable(config: Any) -> bool:
    return config.model_type in _PACKABLE and _rope_switch(config) == math.inf


def network_for(model: Any) -> Network:
    if is_packable(model.config):
        return PackedNetwork(model)
    with torch.inference_mode():
        if model(torch.tensor([[2, 3]], device=model.device), use_cache=True).get("cache") is None:
            raise ContractError(
                f"{model.name_or_path} cannot run here: a {model.config.model_type} model keeps no cache. "
                "Name another model, or serve this one and use compatible:NAME."
            )
    return Network(model)
