"""The command, run as a user runs it.

Most of a command's time goes to its imports. So each is forked from a server that has done those and nothing else: it
is still a process of its own, with its own folder, environment, streams and exit code.
"""

import atexit
import gc
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import threading
from functools import cache
from importlib import import_module
from pathlib import Path

SUREFIT = [sys.executable, "-m", "surefit"]

_STREAMS = "stdin", "stdout", "stderr"
_idle = threading.Lock()


def run_surefit(*arguments, cwd=".", env=None, input=None, **options):
    """As `subprocess.run`, which it falls back on for what a fork cannot do."""
    command, env = [*SUREFIT, *map(str, arguments)], dict(os.environ if env is None else env)
    if options or not hasattr(os, "fork") or _read_at_start(env) != _AT_START or not _idle.acquire(blocking=False):
        return subprocess.run(command, cwd=cwd, env=env, input=input, capture_output=True, encoding="utf-8", **options)
    try:
        with tempfile.TemporaryDirectory() as folder:
            stdin, *outputs = (Path(folder, name) for name in _STREAMS)
            stdin.write_text(input or "", "utf-8")
            server = _server(os.getpid())
            print(json.dumps([command[3:], str(Path(cwd).resolve()), env, folder]), file=server.stdin, flush=True)
            code = int(server.stdout.readline())
            return subprocess.CompletedProcess(command, code, *(each.read_text("utf-8") for each in outputs))
    except BaseException:
        _server.cache_clear()  # its next line would be this command's
        raise
    finally:
        _idle.release()


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(("PYTHON", "LC_", "LANG", "TZ", "SSL_"))}


_AT_START = _read_at_start(os.environ)


@cache
def _server(pid):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, "-P", __file__], text=True, **pipes)
    atexit.register(lambda: os.getpid() == pid and server.terminate())
    return server


def _serve():
    import surefit.cli

    for module in pkgutil.iter_modules(surefit.cli.__path__, "surefit.cli."):
        import_module(module.name)
    for name in ("aiohttp", "rich.console", "surefit.providers", "typer.rich_utils"):
        import_module(name)
    gc.freeze()
    with os.fdopen(os.dup(0)) as requests:  # sys.stdin stays unread
        while (line := requests.readline()) and (child := os.fork()):
            os.write(1, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    if not line:
        return
    arguments, cwd, env, folder = json.loads(line)
    for number, name in enumerate(_STREAMS):
        os.dup2(os.open(Path(folder, name), os.O_RDWR | os.O_CREAT), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path.insert(0, cwd)  # as -m does
    sys.argv[1:] = arguments
    surefit.cli.main()


if __name__ == "__main__":
    _serve()
