import pytest

from ckt_adapters.readers import read_log


@pytest.fixture
def save(tmp_path):
    def saved(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return saved


@pytest.fixture
def read(save):
    return lambda content, **options: read_log(save(content), **options)
