import pytest

from surefit.documents import read


@pytest.fixture
def reading(tmp_path):
    """Reads bytes as a file of an extension."""

    def reading(suffix, data, **options):
        (path := tmp_path / f"file{suffix}").write_bytes(data.encode() if isinstance(data, str) else bytes(data))
        return read(path, **options)

    return reading
