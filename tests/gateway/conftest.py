from contextlib import ExitStack

import pytest

from tests.gateway.support import serving
from tests.providers.conftest import connect, fake, plain_environment  # noqa: F401 (fixtures)


@pytest.fixture
def serve(connect, ledger):  # noqa: F811
    """Starts a gateway in front of these models, and gives a client of it."""
    with ExitStack() as stack:

        def start(*models, **options):
            models = [connect(each) if isinstance(each, str) else each for each in models or ["compatible:m"]]
            return stack.enter_context(serving(models, ledger, **options))

        yield start
