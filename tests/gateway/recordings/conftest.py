from functools import partial

import pytest

from tests.support.gateway import open_bench


@pytest.fixture
def store(tmp_path):
    return tmp_path / "recordings"


@pytest.fixture
def open_run(provider, store):
    """Gateways on one folder, before a provider that never gives the same answer twice."""
    provider.answer = lambda request: f"reply {len(provider.requests)}"
    return partial(open_bench, provider, folder=store)


@pytest.fixture
async def bench(open_run):
    async with open_run() as bench:
        yield bench
