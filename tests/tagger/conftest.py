from functools import partial

import pytest

from recurra import Tagger
from recurra.text.synthetic import travel_corpus


@pytest.fixture(scope="session")
def small():
    """Makes a tagger that learns the synthetic corpus in a fraction of a second."""
    return partial(Tagger, embedding_size=24, hidden_size=24, epochs=8, lr=0.02, dropout=0.1)


@pytest.fixture(scope="session")
def corpus():
    return travel_corpus(400)


@pytest.fixture(scope="session")
def unseen():
    return travel_corpus(100, seed=1)


@pytest.fixture(scope="session")
def tagger(small, corpus):
    return small().fit(corpus, travel_corpus(100, seed=2))
