"""Joining the user's cluster, or starting a Ray that stays on this machine."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray
import ray.data
from ray._private import auto_init_hook, node, ray_constants

from surefit.base.waiting import waiting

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
