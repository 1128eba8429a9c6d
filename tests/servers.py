"""Starts real Ollama and llama.cpp servers on loopback, with a model from the hub."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")


class Ollama(NamedTuple):
    url: str
    model: str
    gguf: Path
    """The converted weights, which llama-server can load too."""


@contextmanager
def ollama(repository=SMALLEST, replaced=(), settings="", **environment):
    """An Ollama with a store of its own, into which `repository` is imported at 8 bits.

    `replaced` are files to take in place of its own, and `settings` are further lines of the Modelfile.
    """
    from huggingface_hub import hf_hub_download

    with tempfile.TemporaryDirectory() as name:
        home, port = Path(name), _free_port()
        (source := home / "source").mkdir()
        for file in FILES:
            shutil.copyfile(hf_hub_download(repository, file), source / file)
        for file in replaced:
            shutil.copy(file, source)
        (home / "Modelfile").write_text(f"FROM {source}\n{settings}\n")
        env = os.environ | {
            "HOME": name,
            "OLLAMA_HOST": f"127.0.0.1:{port}",
            "OLLAMA_MODELS": str(home / "models"),
            "OLLAMA_NO_CLOUD": "1",
            **environment,
        }
        with _running(["ollama", "serve"], port, "/api/version", env):
            create = ["ollama", "create", "smol", "-q", "q8_0", "-f", "Modelfile"]
            subprocess.run(create, cwd=home, env=env, check=True, capture_output=True, timeout=900)
            shown = subprocess.check_output(["ollama", "show", "smol", "--modelfile"], env=env, text=True)
            gguf = next(line.removeprefix("FROM ") for line in shown.splitlines() if line.startswith("FROM "))
            yield Ollama(f"http://127.0.0.1:{port}", "smol", Path(gguf))


@contextmanager
def llama_server(gguf, *options):
    """The base URL of a llama-server that has loaded `gguf`."""
    port = _free_port()
    command = ["llama-server", "-m", str(gguf), "--offline", "--host", "127.0.0.1", "--port", str(port), *options]
    with _running(command, port, "/health", os.environ):
        yield f"http://127.0.0.1:{port}/v1"


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _running(command, port, health, env):
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
        try:
            deadline = time.monotonic() + 120
            while not _is_healthy(port, health):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read()[-2000:].decode(errors='replace')}")
                time.sleep(0.1)
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its runners too; llama-server can hang on SIGTERM
            process.wait()


def _is_healthy(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
