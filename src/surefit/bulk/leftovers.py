"""The batches that a task left with a provider under an earlier prompt, contract or model."""

import logging
import time
from collections.abc import Collection

from surefit.base.errors import ProviderError
from surefit.bulk.lines import Returned, unclaimed
from surefit.bulk.shipments import Shipment, Shipments
from surefit.ledger import Ledger, Run, submissions
from surefit.providers.batches import BatchApi
from surefit.providers.failures import ErrorResponse

log = logging.getLogger("surefit")

_ABANDONED_AFTER = 3 * 86_400.0


def collect_leftovers(ledger: Ledger, run: Run, apis: Collection[BatchApi]) -> None:
    """Store the replies of those that have ended, for their own jobs, and delete them at the provider."""
    by_provider = {_provider(api.client.spec, api.client.address.public): api for api in apis}
    for other in submissions.left_behind(ledger, run):
        providers = (_provider(model["name"], model["base_url"]) for model in other.job.models)
        reached = {rank: by_provider[each] for rank, each in enumerate(providers) if each in by_provider}
        shipments = Shipments(ledger, other.job_id, reached)
        for shipment in (each for each in shipments.open if each.rank in reached):
            try:
                _collect(ledger, other, shipments, shipment)
            except ProviderError as error:
                log.warning("A batch of run %d was not collected: %s", other.id, error)


def _collect(ledger: Ledger, run: Run, shipments: Shipments, shipment: Shipment) -> None:
    name = f"{shipment.ticket.id or shipment.ticket.name} of run {run.id}"
    if not (ending := shipments.ended(shipment)):
        log.warning("The batch %s has not ended yet.", name)
        return
    returned = list(shipments.returned(shipment, ending))
    if _need_their_job(run, returned) and time.time() - (shipment.posted or 0) < _ABANDONED_AFTER:
        log.warning("The batch %s is left to its own job for three days, as only that can go on from it.", name)
        return
    ledger.append_attempts(run.id, list(unclaimed(ledger, returned)))
    shipments.close(shipment)
    log.warning("Collected the batch %s. Its replies serve that job, if it is run again.", name)


def _need_their_job(run: Run, returned: list[Returned]) -> bool:
    """Only it can run a tool or mend a refused request. Two jobs that take turns would keep each other from that."""
    is_refused = any(isinstance(result, ErrorResponse) and result.status < 500 for _, result in returned)
    return is_refused or "tools" in run.job.prompt


def _provider(spec: str, base_url: str | None) -> tuple[str, str | None]:
    return spec.partition(":")[0], base_url
