import itertools
import json
import math

import numpy as np
import pytest

from recurra.errors import InputError, TrainingError
from recurra.nn.parameter import Parameter
from recurra.training import History
from recurra.training.loop import Task, train
from recurra.training.settings import Settings


class Slope:
    """One weight that every step moves up; `seen` holds it at each evaluation. Three steps make an epoch."""

    def __init__(self, scores=None, faults=None):
        self.weight, self.history = Parameter(np.zeros(1, np.float32)), History()
        self.scores, self.faults, self.batches, self.seen = scores, faults or {}, [], []

    def steps(self, batch):
        self.batches.append(batch.tolist())
        fault = self.faults.get(len(self.batches))
        if fault == "interrupt":
            raise KeyboardInterrupt
        gradient = math.nan if fault == "gradient" else -len(self.batches)
        yield math.inf if fault == "loss" else 1.0, {self.weight: np.full(1, gradient, np.float32)}

    def evaluate(self):
        self.seen.append(self.weight.value[0])
        return self.scores[len(self.seen) - 1]

    def train(self, progress=None, on_best=None, warm=False, tolerance=0.0, **settings):
        task = Task(
            [self.weight], 10, self.steps, self.evaluate if self.scores else None, tolerance=tolerance
        )
        train(
            task, Settings(**{"epochs": 4, "batch_size": 4} | settings), self.history, progress, on_best, warm
        )
        return self


RISING_THEN_FALLING = [(0.1, None), (0.9, None), (0.5, None), (0.4, None)]


def test_each_epoch_sees_every_example_once_in_a_seeded_order():
    batches = Slope().train().batches
    assert sorted(itertools.chain(*batches[:3])) == list(range(10))
    assert batches[:3] != batches[3:6]
    assert batches == Slope().train().batches != Slope().train(seed=1).batches


@pytest.mark.parametrize("average", [None, 0.9])
def test_the_best_epoch_is_kept_and_announced(average):
    slope, announced = Slope(RISING_THEN_FALLING), []
    slope.train(on_best=lambda: announced.append(slope.weight.value[0]), average=average)
    assert announced == slope.seen[:2]
    assert slope.weight.value[0] == slope.seen[1] < slope.seen[3]
    assert (slope.history.best_epoch, slope.history.ended) == (2, "finished")


def test_averaged_weights_are_the_ones_scored():
    plain, averaged = (Slope(RISING_THEN_FALLING).train(average=a).seen for a in (None, 0.9))
    assert all(0 < lagging < ahead for lagging, ahead in zip(averaged, plain, strict=True))


def test_a_tied_score_goes_to_the_lower_loss():
    assert Slope([(1, 0.5), (1, 0.2), (1, 0.3), (0.9, 0.1)]).train().history.best_epoch == 2


def test_patience():
    history = Slope(RISING_THEN_FALLING).train(patience=1).history
    assert (len(history.epochs), history.ended) == (3, "patience")


def test_a_later_epoch_within_the_tolerance_is_kept_but_does_not_renew_patience():
    slope = Slope([(score, None) for score in (0.9, 0.87, 0.84, 0.99)]).train(tolerance=0.05, patience=2)
    assert (slope.history.best_epoch, len(slope.history.epochs)) == (2, 3)
    assert slope.weight.value[0] == slope.seen[1]


def test_history_and_progress():
    reports = []
    history = Slope(RISING_THEN_FALLING).train(reports.append, clip=4.5).history
    second = history.epochs[1]
    assert (second.gradient_norm, second.gradient_norm_max, second.clipped) == (5, 6, 2 / 3)
    assert History.from_data(json.loads(json.dumps(history.to_data()))) == history
    assert [report.step for report in reports] == list(range(1, 13))
    assert reports[1] == (1, 4, 2, 12, 1.0, None)
    assert reports[5] == (2, 4, 6, 12, 1.0, 0.9)


@pytest.mark.parametrize("fault", ["loss", "gradient"])
def test_divergence_names_the_step_and_keeps_the_best_weights(fault):
    slope = Slope(RISING_THEN_FALLING, {11: fault})
    with pytest.raises(TrainingError, match=f"the {fault} is not finite at step 2 of epoch 4.*lr=.*epoch 2"):
        slope.train()
    assert (slope.weight.value[0], slope.history.ended) == (slope.seen[1], "diverged")


def test_an_interrupt_restores_the_best_weights():
    slope = Slope(RISING_THEN_FALLING, {11: "interrupt"})
    with pytest.raises(KeyboardInterrupt):
        slope.train(average=0.9)
    assert (slope.weight.value[0], slope.history.ended) == (slope.seen[1], "interrupted")


@pytest.mark.parametrize("warm", [False, True])
def test_an_interrupt_in_the_first_epoch_keeps_a_trained_start_but_not_a_random_one(warm):
    slope = Slope(faults={3: "interrupt"})
    with pytest.raises(KeyboardInterrupt):
        slope.train(warm=warm)
    assert (slope.weight.value[0] == 0) == warm


def test_the_schedule_rises_then_falls():
    settings = Settings(lr=2, warmup=0.2, final_lr=0.1)
    assert [settings.rate(done) for done in (0.1, 0.2, 0.6, 1)] == pytest.approx([1, 2, 1.1, 0.2])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("epochs", 0),
        ("batch_size", 2.5),
        ("lr", math.nan),
        ("lr", "1"),
        ("clip", 0),
        ("seed", -1),
        ("average", 1),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=name):
        Settings(**{name: value})
