"""`surefit serve`."""

import os
import secrets
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from surefit.base.errors import ConfigError
from surefit.cli.app import DEFAULT_LEDGER, command, say
from surefit.cli.config import load_job
from surefit.config import JobConfig
from surefit.decide.plan import DEFAULT_RETRIES
from surefit.ledger import Ledger
from surefit.runtime.models import resolve_models
from surefit.runtime.options import check_positive
from surefit.runtime.senders import Limits

KEY_VARIABLE = "SUREFIT_SERVE_KEY"


class Keep(StrEnum):
    TROUBLE = "trouble"
    ALL = "all"


@command
def serve(
    job: Annotated[JobConfig, "Models"],
    tasks: Annotated[
        list[Path] | None, typer.Option("--task", metavar="FILE", help="A job file to serve. May repeat.")
    ] = None,
    host: Annotated[str, typer.Option(help=f"Off loopback, {KEY_VARIABLE} must be set.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8400,
    ledger: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: surefit.db, and for a task its job file's.")
    ] = None,
    keep: Annotated[Keep, typer.Option(help="Whose texts the OpenAI routes keep in the ledger.")] = Keep.TROUBLE,
    retries: Annotated[
        int, typer.Option(min=0, metavar="N", help="Further replies after a bad one.")
    ] = DEFAULT_RETRIES,
    deadline: Annotated[float | None, typer.Option(metavar="SECONDS", help="For a whole call.")] = None,
    requests_per_minute: Annotated[float | None, typer.Option(metavar="N", help="The most to each model.")] = None,
    tokens_per_minute: Annotated[float | None, typer.Option(metavar="N", help="The most on each model.")] = None,
    max_in_flight: Annotated[int, typer.Option(min=1, metavar="N", help="Further calls get a 429.")] = 2048,
) -> None:
    """Put any OpenAI client under the guarantee, by changing its base URL."""
    from surefit.gateway import Gateway, run
    from surefit.providers.address import is_loopback

    if not (job.models or tasks):
        raise ConfigError("Name a model with --model, or a job file with --task.")
    if not ((own_key := os.environ.get(KEY_VARIABLE, "").strip()) or is_loopback(host)):
        raise ConfigError(f"Other machines can reach {host!r}, so set {KEY_VARIABLE} to a long secret of your own.")
    if not (own_key.isascii() and own_key.isprintable()):
        raise ConfigError(f"{KEY_VARIABLE} must be printable ASCII, as it is sent in a header.")
    check_positive("--deadline", deadline)
    models = resolve_models(job.resolve_models()) if job.models else ()
    jobs = [(path, load_job(path)) for path in tasks or ()]
    ledgers: dict[Path, Ledger] = {}

    def opened(path: Path) -> Ledger:
        return ledgers.get(path.resolve()) or ledgers.setdefault(path.resolve(), Ledger(path))

    key = own_key or f"sk-{secrets.token_urlsafe(24)}"
    gateway = Gateway(
        models,
        opened(ledger or (not models and jobs[0][1].ledger) or DEFAULT_LEDGER),
        key,
        retries=retries,
        deadline=deadline,
        rates=Limits(requests_per_minute=requests_per_minute, tokens_per_minute=tokens_per_minute),
        keeps_all=keep is Keep.ALL,
        most_in_flight=max_in_flight,
    )
    extractors = [
        gateway.extractor(task.extractor, opened(ledger or task.ledger or DEFAULT_LEDGER)) for _, task in jobs
    ]
    names = _own_names([(path, each.job.name) for (path, _), each in zip(jobs, extractors, strict=True)])
    gateway.tasks = {name: extractor for own, extractor in zip(names, extractors, strict=True) for name in own}

    def announce(bound: int) -> None:
        if not own_key:
            say(f"{KEY_VARIABLE}={key}")
        address = f"http://[{host}]:{bound}" if ":" in host else f"http://{host}:{bound}"
        say(f"Serving at {address}/v1 (Ctrl-C stops)")
        for name, *_ in names:
            say(f"POST {address}/v1/tasks/{name}")

    try:
        run(gateway, host, port, announce)
    finally:
        for each in ledgers.values():
            each.close()


def _own_names(tasks: list[tuple[Path, str]]) -> list[list[str]]:
    """A task answers to its name and to that of its job file, as far as no other has them too."""
    wanted = [list(dict.fromkeys(filter(None, [name, path.stem]))) for path, name in tasks]
    counts = Counter(name for names in wanted for name in names)
    own = [[name for name in names if counts[name] == 1] for names in wanted]
    for (path, _), names in zip(tasks, own, strict=True):
        if not names:
            raise ConfigError(f'Another task has the name of {path}. Give each job file its own: name = "...".')
    return own
