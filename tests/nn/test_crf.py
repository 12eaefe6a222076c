"""The CRF against every path, enumerated in float64."""

import itertools

import numpy as np
import pytest

from recurra.kernels.sequences import Sequences
from recurra.nn.crf import CRF

# O, then B and I of two labels.
SPANS = [-1, 2, 2, 4, 4]


def random_crf(random, inside, scale=1.0):
    crf = CRF(inside)
    crf.parameter.value[...] = random.normal(size=crf.parameter.value.shape) * scale
    return crf


def is_legal(path, inside):
    return all(
        tag not in inside or (step > 0 and inside[path[step - 1]] == tag) for step, tag in enumerate(path)
    )


def all_paths(crf, scores):
    """Each legal path and its log probability."""
    tags, table = scores.shape[1], crf.parameter.value.astype(float)
    inside = crf.inside.tolist()
    paths = [p for p in itertools.product(range(tags), repeat=len(scores)) if is_legal(p, inside)]
    paths = np.array(paths)
    totals = scores.astype(float)[np.arange(len(scores)), paths].sum(1)
    totals += table[paths[:, :-1], paths[:, 1:]].sum(1) + table[tags, paths[:, 0]] + table[-1, paths[:, -1]]
    return paths, totals - np.logaddexp.reduce(totals)


def expected_less_observed(paths, weights, tags):
    d_scores, d_table = np.zeros((paths.shape[1], tags)), np.zeros((tags + 2, tags))
    np.add.at(d_scores, (np.arange(paths.shape[1]), paths), weights[:, None])
    np.add.at(d_table, (paths[:, :-1], paths[:, 1:]), weights[:, None])
    np.add.at(d_table, (tags, paths[:, 0]), weights)
    np.add.at(d_table, (tags + 1, paths[:, -1]), weights)
    return d_scores, d_table


CASES = [
    (SPANS, [3, 0, 1, 5, 2]),
    ([-1], [2, 1]),
    ([-1] * 3, [6, 4]),
    ([-1] * 16, [3, 1]),
    ([-1, *np.repeat(range(2, 36, 2), 2)], [2, 3]),
]


@pytest.mark.parametrize("scale", [1, 30, 1000])
@pytest.mark.parametrize(("inside", "lengths"), CASES)
def test_loss_gradients_paths_and_span_chances_match_enumeration(inside, lengths, scale):
    random, tags = np.random.default_rng(len(inside)), len(inside)
    crf, sequences = random_crf(random, inside, scale), Sequences.joined(lengths)
    scores = (random.normal(size=(sum(lengths), tags)) * scale).astype(np.float32)
    found, chances = crf.decode(scores, sequences, chances=True)

    targets, loss, d_scores, d_table = [], 0, [], 0
    for end, length in zip(np.cumsum(lengths), lengths, strict=True):
        if not length:
            continue
        rows = slice(end - length, end)
        paths, log_chances = all_paths(crf, scores[rows])
        gold, weights, best = random.integers(len(paths)), np.exp(log_chances), paths[log_chances.argmax()]
        assert found[rows].tolist() == best.tolist()
        start = 0
        for step, tag in enumerate(best):
            start = start if step and inside[best[step - 1]] == tag else step
            same = (paths[:, start : step + 1] == best[start : step + 1]).all(1)
            if step + 1 < length:
                same &= paths[:, step + 1] != inside[tag]
            assert chances[rows][step] == pytest.approx(weights[same].sum(), abs=1e-5 * scale)
        weights[gold] -= 1
        by_scores, by_table = expected_less_observed(paths, weights, tags)
        targets, loss = [*targets, *paths[gold]], loss - log_chances[gold]
        d_scores, d_table = [*d_scores, *by_scores], d_table + by_table

    result = crf.loss(scores, sequences, np.array(targets, np.int32))
    for value, wanted in zip(result, (loss, d_scores, d_table), strict=True):
        np.testing.assert_allclose(value, wanted, rtol=1e-5, atol=1e-5 * scale)


def test_a_path_that_underflows_and_then_wins_is_not_lost():
    scores = np.zeros((6, 3), np.float32)
    scores[:, 1], scores[1:5, 2], scores[5, 2] = -200, 90, -500
    crf, sequences = CRF([-1, 2, 2]), Sequences.joined([6])
    path, chances = crf.decode(scores, sequences, chances=True)
    assert path.tolist() == [1, 2, 2, 2, 2, 0]
    assert chances[4] == pytest.approx(1)
    assert crf.loss(scores, sequences, np.zeros(6, np.int32))[0] == pytest.approx(160)


def test_a_long_sentence_agrees_with_float64():
    random = np.random.default_rng(0)
    crf, sequences = random_crf(random, SPANS), Sequences.joined([6000])
    scores = random.normal(size=(6000, 5)).astype(np.float32) * 4
    table = crf.transitions().astype(float)
    alpha = table[5] + scores[0]
    for row in scores[1:]:
        alpha = np.logaddexp.reduce(alpha[:, None] + table[:5], axis=0) + row
    path, _ = crf.decode(scores, sequences)
    own = scores[np.arange(6000), path].sum(dtype=float) + table[path[:-1], path[1:]].sum()
    wanted = np.logaddexp.reduce(alpha + table[6]) - own - table[5, path[0]] - table[6, path[-1]]
    loss, d_scores, _ = crf.loss(scores, sequences, path)
    assert is_legal(path.tolist(), SPANS)
    assert loss == pytest.approx(wanted, rel=1e-5)
    np.testing.assert_allclose(d_scores.sum(1), 0, atol=1e-5)


def test_a_batch_on_many_threads_is_the_sum_of_its_labelled_sentences():
    random = np.random.default_rng(1)
    crf, lengths = random_crf(random, [-1] * 40), random.integers(1, 30, 60)
    scores = random.normal(size=(lengths.sum(), 40)).astype(np.float32)
    targets = random.integers(0, 40, lengths.sum(), np.int32)
    targets[: lengths[0]] = -1
    loss, d_scores, d_table = crf.loss(scores, Sequences.joined(lengths), targets)
    cuts = lengths.cumsum()[:-1]
    alone = [
        crf.loss(rows, Sequences.joined([len(rows)]), gold)
        for rows, gold in zip(np.split(scores, cuts), np.split(targets, cuts), strict=True)
    ]
    assert alone[0][0] == 0
    assert not d_scores[: lengths[0]].any()
    assert loss == pytest.approx(sum(each[0] for each in alone))
    np.testing.assert_array_equal(d_scores, np.concatenate([each[1] for each in alone]))
    np.testing.assert_allclose(d_table, sum(each[2] for each in alone), atol=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_scores_that_are_not_finite_still_give_valid_tags(bad):
    path, _ = CRF(SPANS).decode(np.full((4, 5), bad, np.float32), Sequences.joined([4]), chances=True)
    assert set(path) <= set(range(5))


def test_wrong_sizes_and_tags_are_refused():
    crf, scores = CRF(SPANS), np.zeros((2, 5), np.float32)
    with pytest.raises(ValueError, match="shape"):
        crf.decode(scores, Sequences.joined([3]))
    with pytest.raises(ValueError, match="below 5"):
        crf.loss(scores, Sequences.joined([2]), np.array([0, 5], np.int32))
    with pytest.raises(ValueError, match="below 2"):
        CRF([-1, 2])
