from tests.local.conftest import collect_ignore_glob  # noqa: F401
