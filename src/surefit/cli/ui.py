"""`surefit ui`."""

import webbrowser
from typing import Annotated

import typer

from surefit.base.errors import ContractError, needs_extra
from surefit.cli.app import DEFAULT_LEDGER, LedgerOption, app, say
from surefit.cli.review import ContractOption, ReviewerOption, open_queue


@app.command()
def ui(
    schema: ContractOption = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 0,
    open_browser: Annotated[bool, typer.Option("--open", help="Open the page in your browser.")] = False,
    reviewer: ReviewerOption = None,
    ledger: LedgerOption = DEFAULT_LEDGER,
) -> None:
    """Serve a page on this machine, in which a person can review what fell back."""
    with needs_extra("ui"):
        from surefit.web import listen

    with open_queue(ledger, schema, reviewer) as queue:
        if first := next(queue.items(), None):
            try:
                queue.contract(first.run)
            except ContractError as error:
                say(str(error))
        server = listen(queue, port)
        address = f"http://{server.host}:{server.port}/"
        say(f"Review at {address} (Ctrl-C stops)")
        if open_browser:
            webbrowser.open(address)
        server.serve_forever()
