import pytest

import recurra
from recurra.text.synthetic import travel_corpus


@pytest.fixture(scope="package")
def default_tagger():
    return recurra.Tagger().fit(travel_corpus(150), dev=travel_corpus(40, seed=2))
