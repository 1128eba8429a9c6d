"""The cluster: joining the user's or starting a local one, and what a job's blocks share on it."""

import logging
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray
import ray.data
from ray._private import auto_init_hook, node, ray_constants
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from surefit.base.errors import ContractError
from surefit.base.waiting import waiting
from surefit.batch.recorder import RowRules
from surefit.batch.workers import Workers
from surefit.loading import MODULE_PREFIX
from surefit.providers.secrets import trust
from surefit.runtime.extractor import Extractor
from surefit.runtime.senders import Limits, RateLimiter

_PRIVATE: dict[str, Any] = {
    "address": "local",
    "include_dashboard": False,
    "resources": {"TPU": 0},  # on finding one, Ray would ask Google's metadata service about it
}


@contextmanager
def connected() -> Iterator[None]:
    """Use the Ray that is initialized, or else the cluster at `RAY_ADDRESS`, or else a private one on loopback."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            # For good: after a shutdown, any thread of Ray Data's that lingers would start a Ray with the defaults.
            auto_init_hook.enable_auto_connect = False
            # Otherwise Ray learns its address by connecting a socket to 8.8.8.8, and listens on every interface.
            stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
            is_private = (os.environ.get("RAY_ADDRESS") or "local") == "local"
            if is_private:
                stack.enter_context(_private_settings())
            stack.callback(ray.shutdown)
            options = _PRIVATE if is_private else {}
            # Even with the dashboard and usage statistics off, Ray 2.61 starts the dashboard's process, which asks
            # three clouds' metadata services where it runs. No setting stops that, and nothing else needs the process.
            with waiting("Starting Ray"), patch.object(node.Node, "start_api_server"):
                ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
            _quieten_ray_data()
        yield


@contextmanager
def _private_settings() -> Iterator[None]:
    settings = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",  # or any user of this machine could run code in it
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    try:
        with patch.dict(os.environ, settings):
            _reload_settings()
            yield
    finally:
        _reload_settings()


def _reload_settings() -> None:
    native: Any = ray._raylet
    native.Config.initialize("")
    native.AuthenticationTokenLoader.instance().reset_cache()


def _quieten_ray_data() -> None:
    """Its plans and notices still go to its own log file."""
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":
            handler.setLevel(logging.ERROR)


trust(ray.cloudpickle.CloudPickler.dispatch)  # the workers need the keys that other pickles leave out

_ROUNDS = 8  # a block's last replies leave the worker part idle, so a block is several times the concurrency


class _RemoteLimiter(RateLimiter):
    """A worker's view of the job's one rate limiter, whose state lives in an actor."""

    def __init__(self, limits: Limits, actor: Any) -> None:
        super().__init__(limits)
        for name in ("turn", "answered", "pause", "gave_up", "stop"):
            setattr(self, name, getattr(actor, name).remote)


def count_workers(asked: int | None, remote: dict[str, Any], spare_cpus: int = 0) -> int:
    """As many as were asked for, or as the cluster has CPUs and GPUs for."""
    if asked is not None and asked < 1:
        raise ContractError(f"workers must be above 0, not {asked}.")
    cluster = ray.cluster_resources()
    if remote.get("num_cpus"):
        cluster["CPU"] = cluster.get("CPU", 0) - spare_cpus
    needs = {"CPU": remote.get("num_cpus") or 1, "GPU": remote.get("num_gpus")}
    return asked or max(1, min(int(cluster.get(name, 0) / need) for name, need in needs.items() if need))


def beside_driver(kind: type, *arguments: object) -> Any:
    """An actor that no worker's lost machine takes with it."""
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(kind).options(num_cpus=0, max_concurrency=100_000, scheduling_strategy=here).remote(*arguments)


class SharedJob:
    """A job as each worker receives it."""

    def __init__(self, extractor: Extractor[Any], limits: Limits, rules: RowRules) -> None:
        self.plan, self._models, self._senders = extractor.plan, extractor.models, extractor.senders
        self._limits, self._rules = limits, rules
        self.block_rows = _ROUNDS * (limits["concurrency"] or 1)
        self.limiter = beside_driver(RateLimiter, limits)
        for name, module in list(sys.modules.items()):
            if name.startswith(MODULE_PREFIX):  # loaded from a file that the workers cannot import
                ray.cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]

    def workers(self) -> Workers:
        limiter, deadline = _RemoteLimiter(self._limits, self.limiter), self.plan.options.get("deadline")
        return Workers(self.plan, self._models, self._senders, limiter, deadline, self._rules)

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
