"""Running a transformers model on many token sequences, each of which goes on from where it stopped."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from transformers import AttentionInterface

_BLOCK_TOKENS = 64
"""Sequences attend in blocks: larger ones read a shared prefix less often, but compare more tokens in vain."""


@dataclass(eq=False)
class Context:
    """The tokens that the network has read of one sequence, and what it remembers of them."""

    length: int = 0
    memory: Any = None
    pixels: Mapping[str, Tensor] = field(default_factory=dict)
    """The images that belong to the tokens to be read next, as the model's own arguments."""


Feed = tuple[Context, list[int]]


class Network:
    """Reads sequences one after another, each with transformers' own cache. Right for any causal model."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fork(self, context: Context) -> Context:
        return Context(context.length, copy.deepcopy(context.memory))

    def read(self, feeds: Sequence[Feed]) -> Tensor:
        """Extend each context by its tokens, and give the logits of what follows each."""
        logits = []
        for context, tokens in feeds:
            ids = torch.tensor([tokens], device=self.model.device)
            pixels = {name: each.to(self.model.device) for name, each in context.pixels.items()}
            output = self.model(ids, cache=context.memory, use_cache=True, logits_to_keep=1, **pixels)
            context.length, context.memory, context.pixels = context.length + len(tokens), output.cache, {}
            logits.append(output.logits[0, -1])
        return torch.stack(logits)


class PackedNetwork(Network):
    """Reads all sequences in one pass, laid end to end with no padding.

    Each token's keys and values lie in one cell of a pool. A context's memory is the list of its cells, so
    forks share their prefix, and a cell is free as soon as no context lists it.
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
        sizes = [len(tokens) for _, tokens in feeds]
        cells = self._free_cells(sum(sizes))
        positions: list[int] = []
        for (context, tokens), own in zip(feeds, cells.split_with_sizes(sizes), strict=True):
            positions += range(context.length, context.length + len(tokens))
            context.memory = torch.cat([context.memory, own]) if context.length else own
            context.length += len(tokens)
            self.contexts.add(context)
        device = self.model.device
        logits: Tensor = self.model(
            torch.tensor([[token for _, tokens in feeds for token in tokens]], device=device),
            position_ids=torch.tensor([positions], device=device),
            logits_to_keep=torch.tensor(sizes, device=device).cumsum(0) - 1,
            use_cache=False,
            packing=_Packing(self, cells.to(device), [_Block(group, device) for group in _groups(feeds)]),
        ).logits
        return logits[0]

    def _free_cells(self, count: int) -> Tensor:
        free = torch.ones(self.capacity + count, dtype=torch.bool)
        for context in self.contexts:
            if context.length:
                free[context.memory] = False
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


def _groups(feeds: Sequence[Feed]) -> Iterator[list[Feed]]:
    group: list[Feed] = []
    for feed in feeds:
        if group and sum(len(tokens) for _, tokens in (*group, feed)) > _BLOCK_TOKENS:
            yield group
            group = []
        group.append(feed)
    yield group


class _Block:
    """Some sequences' new tokens, the cells that they attend to, and which token may see which cell."""

    def __init__(self, feeds: list[Feed], device: torch.device) -> None:
        cells, columns = torch.unique(torch.cat([context.memory for context, _ in feeds]), return_inverse=True)
        rows = []
        for (context, tokens), own in zip(feeds, columns.split_with_sizes([c.length for c, _ in feeds]), strict=True):
            # Another sequence's cells count as lying in the future.
            positions = torch.full_like(cells, context.length).index_copy_(0, own, torch.arange(context.length))
            rows.append(torch.arange(context.length - len(tokens), context.length)[:, None] - positions)
        self.cells: Tensor = cells.to(device)
        self.distances = torch.cat(rows).to(device)
        self.masks: dict[int | None, Tensor] = {}

    def mask(self, window: int | None, dtype: torch.dtype) -> Tensor:
        if window not in self.masks:
            hidden = (self.distances < 0) | (self.distances >= (window or torch.inf))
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
    outputs = []
    sizes = [len(block.distances) for block in packing.blocks]
    for block, queries in zip(packing.blocks, query.split_with_sizes(sizes, 2), strict=True):
        states = pool.index_select(0, block.cells).transpose(0, 1)[None]
        keys, values = states[..., : key.shape[-1]], states[..., key.shape[-1] :]
        mask = block.mask(sliding_window, query.dtype)
        output = torch.nn.functional.scaled_dot_product_attention(
            queries, keys, values, mask, scale=scaling, enable_gqa=True
        )
        outputs.append(output.transpose(1, 2))
    return torch.cat(outputs, 1), None


AttentionInterface.register("surefit", _attend)

_PACKABLE = frozenset({"llama", "mistral", "qwen2", "qwen3", "qwen3_moe", "gemma3_text", "smollm3", "granite", "olmo2"})
"""Architectures whose tokens meet only in plain or sliding attention. In any other, packing could mix calls up."""


def is_packable(config: Any) -> bool:
    return config.model_type in _PACKABLE


def network_for(model: Any) -> Network:
    return PackedNetwork(model) if is_packable(model.config) else Network(model)
