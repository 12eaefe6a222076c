"""The classifier and the regressor, as users call them."""

import enum
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn import base, metrics, model_selection

import recurra
from recurra import SequenceClassifier, SequenceRegressor
from recurra.errors import InputError, TrainingError

QUICK = {"hidden_size": 16, "epochs": 30, "lr": 0.02}
TINY = {"hidden_size": 4, "epochs": 2}
Colour = enum.Enum("Colour", "RED BLUE")


def sequences(count, seed=0):
    """Noise around a level of -1 or 1 in the first feature."""
    random = np.random.default_rng(seed)
    return [random.normal([n % 2 * 2 - 1, 0], 0.5, (random.integers(3, 12), 2)) for n in range(count)]


X, UNSEEN = sequences(120), sequences(60, 1)
Y = np.arange(120) % 2


def rose(x):
    """Needs one step of memory."""
    return np.diff(x[:, 1], prepend=0) > 0


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cell": "jordan"},
        {"cell": "jordan", "bidirectional": True, "layers": 2},
        {"cell": "gru", "bidirectional": True, "layers": 2, "dropout": 0.2, "recurrent_dropout": 0.2},
        {"cell_options": {"projection": 5, "chrono": 10}, "pooling": "max", "average": 0.99},
        {"window": 3, "pooling": "mean"},
    ],
    ids=str,
)
def test_classifies_sequences(settings):
    model = SequenceClassifier(**QUICK | settings).fit(X, np.array(["low", "high"])[Y])
    expected, probabilities = np.array(["low", "high"])[Y[:60]], model.predict_proba(UNSEEN)
    assert model.score(UNSEEN, expected) == metrics.accuracy_score(expected, model.predict(UNSEEN)) > 0.95
    assert model.loss(UNSEEN, expected) == pytest.approx(metrics.log_loss(expected, probabilities), abs=1e-5)
    assert (model.head_ is None) == (model.cell == "jordan")


@pytest.mark.parametrize("window", [None, 4])
def test_labels_each_step(window):
    model = SequenceClassifier(**QUICK, window=window).fit(X, [rose(x) for x in X])
    assert model.score(UNSEEN, [rose(x) for x in UNSEEN]) > 0.93
    assert [p.shape for p in model.predict_proba(UNSEEN)] == [(len(x), 2) for x in UNSEEN]
    assert model.predict(np.zeros((3, 7, 2))).shape == (3, 7)
    assert model.predict([]) == []


@pytest.mark.parametrize("cell", ["lstm", "jordan"])
@pytest.mark.parametrize("labels_of", [lambda x: x > 0, lambda x: x[-1] > 0], ids=["steps", "sequences"])
def test_several_labels_at_once(labels_of, cell):
    model = SequenceClassifier(cell, **QUICK).fit(X, [labels_of(x) for x in X])
    expected = [labels_of(x) for x in UNSEEN]
    right = metrics.accuracy_score(np.vstack(expected), np.vstack(model.predict(UNSEEN)))
    assert model.score(UNSEEN, expected) == right > 0.85
    assert (np.vstack(model.predict_proba(UNSEEN)).round() == np.vstack(model.predict(UNSEEN))).all()


@pytest.mark.parametrize("cell", ["lstm", "jordan"])
@pytest.mark.parametrize(
    "target_of",
    [lambda x: x[-1, 0], lambda x: x[-1], lambda x: x[-1, :1], lambda x: x[:, 0], lambda x: x[:, ::-1]],
)
def test_regresses_whatever_the_units(target_of, cell):
    def with_units(data):
        return [x * [1e-3, 1e6] + [1.7e9, 0] for x in data], [target_of(x) * 1e-2 + 5e7 for x in data]

    model, (x, y) = SequenceRegressor(cell, **QUICK).fit(*with_units(X)), with_units(UNSEEN)
    predicted = model.predict(x)
    assert [np.shape(each) for each in predicted] == [np.shape(each) for each in y]
    join = np.array if model.pooling_ else np.concatenate
    assert model.score(x, y) == pytest.approx(metrics.r2_score(join(y), join(predicted)))
    assert model.score(x, y) > 0.9


@pytest.mark.parametrize(
    "labels",
    [[3, -7], [False, True], [1.0, 2.0], [1, "1"], ["是", "a\0"], [2**70, 1], list(Colour), [b"a", b"b"]],
)
def test_labels_come_back_as_they_were_given(labels):
    y = [labels[n] for n in Y]
    predicted = SequenceClassifier(**QUICK | {"epochs": 8}).fit(X, y).predict(X[:2]).tolist()
    assert [(label, type(label)) for label in predicted] == [(label, type(label)) for label in labels]


@pytest.mark.parametrize("window", [None, 4])
def test_every_form_of_the_same_data_gives_the_same_model(window):
    x, y = np.random.default_rng(0).integers(0, 9, (20, 6)), np.arange(20.0)
    ragged = np.empty(20, object)
    ragged[:] = list(x)
    forms = [x, x[..., None], x.tolist(), list(x), ragged, np.asfortranarray(x, np.float16), np.ma.array(x)]
    first, *rest = (SequenceRegressor(**TINY, window=window).fit(form, y).predict(form) for form in forms)
    for each in rest:
        np.testing.assert_array_equal(each, first)
    assert not np.array_equal(SequenceRegressor(**TINY, window=window, seed=1).fit(x, y).predict(x), first)


def test_per_step_settles_a_row_as_long_as_its_sequence():
    x = np.zeros((4, 3, 1))
    assert SequenceRegressor(**TINY).fit(x, x[..., 0]).pooling_ is None
    assert SequenceRegressor(**TINY, per_step=False).fit(x, x[..., 0]).pooling_ == "last"


class Frame:
    """As a data frame, it lists its columns' names when iterated."""

    def __init__(self, values, columns):
        self.values, self.columns = values, list(columns)

    def __array__(self, dtype=None, copy=None):
        return self.values

    def __iter__(self):
        return iter(self.columns)

    def __len__(self):
        return len(self.values)


class NotAvailable:
    """As pandas's NA, it compares to itself and is neither true nor false."""

    __hash__ = object.__hash__

    def __eq__(self, other):
        return self

    def __bool__(self):
        raise TypeError("ambiguous")


def test_data_frames_give_the_same_model_and_may_not_move_their_columns(tmp_path):
    frames = [Frame(x, "ab") for x in X]
    SequenceRegressor(**TINY).fit(frames, frames).save(tmp_path / "model")
    model, expected = recurra.load(tmp_path / "model"), SequenceRegressor(**TINY).fit(X, X).predict(X[:1])
    for same in (X[0], frames[0], Frame(X[0], "cd")):
        np.testing.assert_array_equal(model.predict([same]), expected)
    with pytest.raises(InputError, match="column 'b' at position 0, not 1"):
        model.predict([Frame(X[0], "ba")])
    with pytest.raises(InputError, match="sequence 3 of X has the column 'b'"):
        SequenceRegressor(**TINY).fit(replaced(frames, 3, Frame(X[3], "ba")), Y)


def test_tiny_units_give_the_same_model():
    tiny = [x * 1e-200 for x in X]
    found = SequenceRegressor(**TINY).fit(tiny, Y * 1e-200).score(tiny, Y * 1e-200)
    assert found == pytest.approx(SequenceRegressor(**TINY).fit(X, Y).score(X, Y), abs=1e-4)


def test_a_constant_target_is_predicted_exactly():
    model = SequenceRegressor(**TINY).fit(X, np.c_[Y, np.full(120, 1e-9)])
    assert (model.predict(UNSEEN)[:, 1] == 1e-9).all()


def replaced(items, index, value):
    return [*items[:index], value, *items[index + 1 :]]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (replaced(X, 7, [[0, 1], [2, 3], [4, np.nan]]), Y, "nan in sequence 7 at step 2, feature 1"),
        (replaced(X, 7, [[0, 1], [None, 3]]), Y, "nan in sequence 7 at step 1, feature 0"),
        (replaced(X, 7, np.ma.masked_equal([[0, 1], [2, 3]], 2)), Y, "sequence 7 at step 1"),
        (replaced(X, 0, [[1e200, 0]]), Y, r"1e\+200 in sequence 0 at step 0"),
        (replaced(X, 3, np.zeros((4, 5))), Y, "sequence 3 of X has 5 features"),
        (replaced(X, 3, np.zeros((0, 2))), Y, "sequence 3 .* not empty"),
        (replaced(X, 3, [[1, 2], [3]]), Y, "sequence 3 of X must hold only numbers"),
        (replaced(X, 3, [["a", "b"]]), Y, "sequence 3 of X must hold real numbers"),
        (np.ma.masked_equal([[0, 1], [2, 3]], 3), [0, 1], "sequence 1 at step 1"),
        (np.zeros((2, 3, 4, 5)), [0, 1], r"sequence 0 of X has shape \[3, 4, 5\]"),
        ("text", Y, "X must be an array or a list"),
        ([], [], "at least one"),
        (X, None, "y must be an array or a list"),
        (X, Y[1:], "120 sequences and y has 119"),
        (X, Y * 0, "but has 1"),
        (X, Y + 0.5, "SequenceRegressor"),
        (X, replaced(["a", "b"] * 60, 5, np.nan), "no label for sequence 5"),
        (X, replaced([rose(x) for x in X], 2, [0, 1]), "sequence 2 has .* gives it 2 targets"),
        (X, np.c_[Y, Y + 1], "2 for sequence 1.*only 0 and 1"),
        (X, [{"a"}, {"b"}] * 60, "row of 0s and 1s"),
        (X, np.ma.masked_array(Y, np.arange(120) == 4), "no label for sequence 4"),
        (X, [np.ma.masked_array(rose(x), np.arange(len(x)) == 2) for x in X], "sequence 0 at step 2"),
        (X, replaced(["a", "b"] * 60, 5, NotAvailable()), "no label for sequence 5"),
        (np.zeros((120, 1)), Y, r"if that is one sequence, give \[X\]"),
    ],
)
def test_bad_data_is_named(x, y, message):
    with pytest.raises(InputError, match=message):
        SequenceClassifier(**TINY).fit(x, y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cell": "lsmt"}, "unknown cell"),
        ({"pooling": "sum"}, "unknown pooling"),
        ({"cell_options": {"chronos": 5}}, "no option or width 'chronos'"),
        ({"cell_options": {"layers": 2}}, "not an option"),
        ({"window": 5, "bidirectional": True}, "one-way"),
        ({"window": 0}, "window"),
        ({"holdout": 1}, "holdout"),
        ({"holdout": 0.999}, "leaves none of the 120"),
        ({"scale": "no"}, "scale must be True or False"),
        ({"per_step": True}, "a single target"),
        ({"input_dropout": 2}, "input_dropout"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        SequenceRegressor(**TINY | settings).fit(X, Y)


def test_bad_use_of_a_model_is_named():
    model = SequenceRegressor(**TINY)
    with pytest.raises(InputError, match="not trained"):
        model.predict(X)
    with pytest.raises(InputError, match="nan for sequence 1 at step 2"):
        model.fit([[1, 2], [3, 4, 5]], [[1, 2], [3, 4, np.nan]])
    with pytest.raises(InputError, match="even for one sequence"):
        model.fit(X, Y).predict(X[0])
    with pytest.raises(InputError, match="predicts 1"):
        model.score(X, np.c_[Y, Y])
    with pytest.raises(InputError, match="label '0'"):
        SequenceClassifier(**TINY).fit(X, Y).score(X, Y.astype(str))
    with pytest.raises(InputError, match="label 2"):
        SequenceClassifier(**TINY).fit(X, Y).loss(X, Y + 1)


def test_a_fit_that_diverges_leaves_the_old_model():
    model = SequenceRegressor("elman", **TINY, cell_options={"activation": "linear"}).fit(X, Y)
    before = model.predict(X)
    with pytest.raises(TrainingError, match=r"step \d of epoch 1.*lr=1e\+06"):
        model.set_params(lr=1e6).fit(X, Y)
    np.testing.assert_array_equal(model.predict(X), before)


def test_an_interrupted_fit_leaves_its_best_epoch_in_memory_and_on_disk(tmp_path):
    def interrupt(progress):
        if progress.epoch == 5:
            raise KeyboardInterrupt

    model = SequenceClassifier(**QUICK)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y, dev=(UNSEEN, Y[:60]), progress=interrupt, checkpoint=tmp_path / "best")
    assert model.loss(UNSEEN, Y[:60]) == model.history_.best.dev_loss
    saved = recurra.load(tmp_path / "best")
    np.testing.assert_array_equal(saved.predict_proba(X), model.predict_proba(X))

    saved.set_params(warm_start=True, epochs=1).fit(X, Y)
    assert saved.history_.epochs[0].loss < model.history_.epochs[0].loss / 2


def test_an_unwritable_checkpoint_is_found_before_training(tmp_path):
    with pytest.raises(InputError, match="folder does not exist"):
        SequenceClassifier().fit(X, Y, progress=pytest.fail, checkpoint=tmp_path / "missing/model")


def test_a_split_is_held_out_only_when_asked_or_affordable():
    def score(x, **settings):
        return SequenceRegressor(**TINY, **settings).fit(x, np.arange(len(x))).history_.best.dev_score

    assert score(X) is score(X * 9, holdout=0) is None
    assert None not in (score(X, holdout=0.2), score(X, patience=1), score(X * 9))


def test_scikit_learn():
    model = SequenceClassifier(**QUICK, cell_options={"forget_bias": 2.0})
    assert base.is_classifier(model)
    assert base.is_regressor(SequenceRegressor())
    assert base.clone(model).get_params() == model.get_params()
    assert model_selection.cross_val_score(model, X, Y, cv=2, scoring="roc_auc").min() > 0.95
    search = model_selection.GridSearchCV(SequenceRegressor(**QUICK), {"lr": [1e-6, 0.02]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"lr": 0.02}
    per_step = SequenceClassifier(**QUICK, per_step=True)
    assert model_selection.cross_val_score(per_step, X, [rose(x) for x in X], cv=2).min() > 0.85


def test_trace_is_of_the_scaled_input():
    model = SequenceRegressor(**TINY, bidirectional=True).fit([x + 100 for x in X], Y)
    trace, steps = model.trace([x + 100 for x in X[:3]]), len(X[1])
    expected, _ = model.layer_([(X[1] - np.vstack(X).mean(0)) / np.vstack(X).std(0)])
    np.testing.assert_allclose(trace["h"][1, :steps], expected[0], atol=1e-5)
    assert trace["f"].shape == (3, max(map(len, X[:3])), 8)


def test_eight_threads_get_the_same_answers():
    model = SequenceClassifier(**TINY, bidirectional=True).fit(X, Y)
    expected, shared = [model.predict_proba(X[n:]) for n in range(64)], pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(8) as threads:
        for n, found in enumerate(threads.map(lambda n: shared.predict_proba(X[n:]), range(64))):
            np.testing.assert_array_equal(found, expected[n])


def test_a_local_cell_is_pickled_for_a_process_without_it_or_scikit_learn(tmp_path):
    @recurra.cell
    def leaky(p, x, h, *, keep=0.5):
        return dict(h=keep * h + recurra.tanh(p.linear("h", x, h)))

    unfitted = SequenceRegressor(leaky, **TINY, cell_options={"keep": 0.25})
    fitted = base.clone(unfitted).fit(X, Y)
    (tmp_path / "pickle").write_bytes(pickle.dumps((unfitted, fitted, X, Y, fitted.predict(X))))
    script = """import pickle, sys
sys.modules["sklearn"] = None
unfitted, fitted, X, Y, expected = pickle.load(open("pickle", "rb"))
assert (fitted.predict(X) == expected).all() and (unfitted.fit(X, Y).predict(X) == expected).all()"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_scripts_own_cell_and_its_options_are_searched_in_other_processes():
    script = """import pickle, numpy, recurra
from sklearn.model_selection import GridSearchCV
@recurra.cell
def mine(p, x, h, *, keep=0.5):
    u = p.vector("u", lambda random, shape: random.uniform(0, keep, shape))
    return dict(h=recurra.tanh(p.linear("h", x) + u * h))
X = numpy.random.default_rng(0).random((8, 4, 2))
model, grid = recurra.SequenceRegressor(mine, 4, epochs=1), {"cell_options": [{"keep": 0.1}, {"keep": 0.9}]}
def scores(model, jobs):
    search = GridSearchCV(model, grid, cv=2, n_jobs=jobs, error_score="raise").fit(X, X[:, 0, 0])
    return search.cv_results_["mean_test_score"].tolist()
assert scores(model, 2) == scores(model, 1) == scores(pickle.loads(pickle.dumps(model)), 1)"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("pooling", ["last", "mean"])
def test_memory_follows_the_window_not_the_sequence(pooling):
    def peak(steps):
        x = np.random.default_rng(0).standard_normal((2, steps, 1), np.float32)
        tracemalloc.start()
        SequenceRegressor(hidden_size=32, epochs=1, window=1000, pooling=pooling).fit(x, [0, 1]).predict(x)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(70_000)  # compiles, and fills the store of spare buffers
    # The gates of 400,000 steps alone would take 200 MB, and the outputs 50 MB.
    assert peak(200_000) < 20e6
