import pytest

from tests.bots.rig import KEY, Rig
from tests.support.provider import Provider


@pytest.fixture
def provider():
    with Provider(key=KEY) as provider:
        yield provider


@pytest.fixture
def rig(folder, provider):
    return Rig(folder, provider)
