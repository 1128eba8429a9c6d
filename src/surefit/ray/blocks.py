"""What the stage and the engine share: one gate for the job, and a pool of workers that each take a block."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, cast

import ray
import ray.data
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from surefit.base.blocking import background
from surefit.base.errors import ContractError
from surefit.batch.gate import Gate, Pace
from surefit.batch.workers import Workers
from surefit.documents.readings import InMemory
from surefit.exchange.outcome import Attempt
from surefit.guard.extractor import Extractor
from surefit.ledger import Pending, Settled
from surefit.loading import MODULE_PREFIX
from surefit.providers.secrets import trust

trust(ray.cloudpickle.CloudPickler.dispatch)  # the workers need the keys that other pickles leave out

_ROUNDS = 8  # a block's last replies leave the worker part idle, so a block is several times the concurrency


@dataclass
class Done:
    """What a worker did with a block, for the one writer to record."""

    attempts: list[tuple[int, Attempt]] = field(default_factory=list)
    rows: list[Settled] = field(default_factory=list)
    error: Exception | None = None
    ledger: InMemory = field(default_factory=InMemory)

    def attempt(self, call: int, attempt: Attempt) -> None:
        self.attempts.append((call, attempt))

    def secure(self) -> None:
        """A block goes home whole, and Ray does it again if its worker is lost."""

    def settle(self, row: Settled) -> None:
        self.rows.append(row)


class _RemoteGate:
    """A gate's coroutines, as calls to its actor."""

    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._actor, name).remote


def count_workers(asked: int | None, remote: dict[str, Any]) -> int:
    """As many as were asked for, or as the cluster has CPUs and GPUs for."""
    if asked is not None and asked < 1:
        raise ContractError(f"workers must be above 0, not {asked}.")
    cluster = ray.cluster_resources()
    needs = {"CPU": remote.get("num_cpus") or 1, "GPU": remote.get("num_gpus")}
    return asked or max(1, min(int(cluster.get(name, 0) / need) for name, need in needs.items() if need))


class SharedJob:
    """A job as each worker receives it."""

    def __init__(self, extractor: Extractor[Any], pace: Pace) -> None:
        self.task, self.models, self.pace = extractor.task, extractor.models, pace
        self.block_rows = _ROUNDS * pace.concurrency
        # Beside the driver, so that losing a worker's machine never loses the job's counts.
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor = ray.remote(Gate).options(num_cpus=0, max_concurrency=100_000, scheduling_strategy=here)
        self.gate: Any = actor.remote(pace)
        for name, module in list(sys.modules.items()):
            if name.startswith(MODULE_PREFIX):  # loaded from a file that the workers cannot import
                ray.cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]

    def work(self, rows: Iterable[Pending], readings: InMemory | None = None) -> Done:
        done = Done(ledger=readings or InMemory())
        try:
            workers = Workers(self.task, self.models, self.pace, cast(Gate, _RemoteGate(self.gate)))
            background.run(workers.work(iter(rows), done))
        except Exception as error:  # what the block has paid for must still get home
            done.error = error
        return done

    def map(self, dataset: Any, worker: type, batch_size: int, workers: int, **remote: Any) -> Any:
        """Each worker is built once and keeps its process, so a local model loads once."""
        return dataset.map_batches(
            worker,
            fn_constructor_args=(self,),
            batch_size=batch_size,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=1),
            **remote,
        )
