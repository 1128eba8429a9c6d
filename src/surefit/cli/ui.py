"""`surefit ui`."""

import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from surefit.base.errors import ContractError, needs_extra
from surefit.cli.app import DEFAULT_LEDGER, LedgerOption, say
from surefit.cli.report import LanguageOption
from surefit.cli.review import ReviewerOption
from surefit.loading import load_contract


def ui(
    schemas: Annotated[
        list[str] | None,
        typer.Option("--schema", metavar="SCHEMA", help="A task's contract again, if it is file.py:Name. May repeat."),
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Off loopback, set a key in SUREFIT_UI_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes the ledger's usual, or else any free one.")] = 0,
    open_browser: Annotated[bool, typer.Option("--open", help="Open the page in your browser.")] = False,
    language: LanguageOption = None,
    reviewer: ReviewerOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Serve a page in which a person can review rows."""
    from surefit.review import Queue

    with needs_extra("ui"):
        from surefit.web import listen

    with Queue(ledger, *map(load_contract, schemas or ()), reviewer=reviewer) as queue:
        if first := next(queue.items(), None):
            try:
                queue.contract(first.run)
            except ContractError as error:
                say(str(error))
        server, address = listen(queue, port, host)
        has_token = "?" in address
        address += f"{'&' if has_token else '?'}language={language}" if language else ""
        say(f"Review at {address} (Ctrl-C stops)")
        if not has_token:
            say("It asks for the key. Rows and the key travel in the clear, unless a proxy in front adds TLS.")
        with _opened(address) if open_browser else nullcontext():
            server.serve_forever()


@contextmanager
def _opened(address: str) -> Iterator[None]:
    """The browser is led there by a private file, since every user of the machine can read its command line."""
    with TemporaryDirectory(prefix="surefit-") as folder:
        lead = Path(folder, "open.html")
        lead.write_text(f'<meta http-equiv="refresh" content="0; url={escape(address)}">', encoding="utf-8")
        webbrowser.open(lead.as_uri())
        yield
