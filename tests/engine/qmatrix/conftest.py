import pytest

from ckt_engine.qmatrix import QMatrix, simulate_dina


@pytest.fixture(scope="session")
def truth():
    """A made-up matrix that DINA identifies: each KC has two items of its own."""
    rows = ["a", "b", "c", "a", "b", "c", "ab", "ac", "bc", "abc"]
    return QMatrix.from_mapping({f"item{n}": list(row) for n, row in enumerate(rows)})


@pytest.fixture(scope="session")
def simulated(truth):
    return simulate_dina(truth, 600, guess=0.1, slip=0.1, seed=1)
