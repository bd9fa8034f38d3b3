import pytest

from sksurvssl.preprocessing import Morphometry
from tests.heads import Person


@pytest.fixture(scope="session")
def person():
    return Person(turn=(12, -5, 6), shift=(3, -6, 8))


@pytest.fixture(scope="session")
def t1(person):
    return person.t1()


@pytest.fixture(scope="session")
def morphometry(t1):
    return Morphometry().fit([t1])
