"""The one training loop."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace

import numpy as np

from recurra.errors import InputError, TrainingError
from recurra.kernels.memory import Array, IntArray
from recurra.nn.gradients import ParameterGradients
from recurra.training.history import Epoch, History, Progress
from recurra.training.optimiser import AdamW, Trainable, assign
from recurra.training.settings import Settings

Step = tuple[float, ParameterGradients]


@dataclass
class Task:
    """What an estimator gives the loop.

    `steps(batch)` yields the mean loss and the gradients on the examples numbered `batch`: once, or once for
    each window of time, in which case `count_steps(batch)` says how often. The weights change between yields.
    `evaluate()` returns the development score (higher is better) and the development loss or None.
    With `tolerance`, a later epoch is also kept if it scores less than that below the highest so far.
    """

    trained: Iterable[Trainable]
    examples: int
    steps: Callable[[IntArray], Iterable[Step]]
    evaluate: Callable[[], tuple[float, float | None]] | None = None
    count_steps: Callable[[IntArray], int] = lambda batch: 1
    tolerance: float = 0.0


def train(
    task: Task,
    settings: Settings,
    history: History,
    progress: Callable[[Progress], None] | None = None,
    on_best: Callable[[], None] | None = None,
    warm: bool = False,
) -> None:
    """Train, fill in `history`, and leave the best epoch's weights in the layers, however the run ends.

    Without `task.evaluate`, each epoch is better than the last. `on_best` is called while the layers hold
    a new best. With `warm` the starting weights are trained ones, and stay if the first epoch is cut short.
    """
    if not task.examples:
        raise InputError("there are no examples to train on")
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function that takes the state of training, not {progress!r}")
    history.settings = asdict(settings)
    run = _Run(task, settings, history, progress, on_best)
    try:
        history.ended = run.all_epochs()
    except TrainingError:
        history.ended = "diverged"
        raise
    except BaseException:
        history.ended = "interrupted"
        if not history.best_epoch and not warm:
            run.keep()  # part of an epoch is better than random weights
        raise
    finally:
        for parameter, value in zip(run.optimiser.parameters, run.kept, strict=True):
            assign(parameter, value)


class _Run:
    def __init__(
        self,
        task: Task,
        settings: Settings,
        history: History,
        progress: Callable[[Progress], None] | None,
        on_best: Callable[[], None] | None,
    ) -> None:
        self.task, self.settings, self.history, self.on_best = task, settings, history, on_best
        self.progress = progress
        self.optimiser = AdamW(
            task.trained,
            betas=(0.9, settings.beta2),
            weight_decay=settings.weight_decay,
            clip=settings.clip,
            average=settings.average,
        )
        self.random = np.random.default_rng([settings.seed, *b"batches"])
        self.kept: list[Array] = [parameter.value.copy() for parameter in self.optimiser.parameters]
        self.score: float | None = None
        self.steps = 0

    def weights_are_finite(self) -> bool:
        return all(np.isfinite(parameter.value).all() for parameter in self.optimiser.parameters)

    def keep(self) -> None:
        if self.weights_are_finite():
            self.kept = [parameter.value.copy() for parameter in self.optimiser.parameters]

    def all_epochs(self) -> str:
        settings = self.settings
        for epoch in range(1, settings.epochs + 1):
            # What overflows is reported once, below, with its cause.
            with np.errstate(over="ignore", invalid="ignore"):
                record = self.one_epoch(epoch)
                with self.optimiser.averaged():
                    self.judge(record, epoch)
            self.report(epoch, record.loss)
            ranks = list(map(_rank, self.history.epochs))
            if settings.patience and max(ranks[-settings.patience :]) < max(ranks):
                return "patience"
        return "finished"

    def one_epoch(self, epoch: int) -> Epoch:
        task, settings, optimiser = self.task, self.settings, self.optimiser
        # Batches of nearly equal size, so that no step rests on a few examples left over.
        batches = np.array_split(
            self.random.permutation(task.examples), -(-task.examples // settings.batch_size)
        )
        steps, total = sum(map(task.count_steps, batches)), 0.0
        self.steps = optimiser.steps + steps * (settings.epochs - epoch + 1)
        norms: list[float] = []
        for batch in batches:
            for loss, gradients in task.steps(batch):
                step = len(norms) + 1
                if not math.isfinite(loss):
                    raise self.diverged("the loss", f"at step {step} of epoch {epoch}")
                optimiser.lr = settings.rate((epoch - 1 + (step - 0.5) / steps) / settings.epochs)
                try:
                    norms.append(optimiser.step(gradients))
                except TrainingError:
                    raise self.diverged("the gradient", f"at step {step} of epoch {epoch}") from None
                total += float(loss)
                if step < steps:
                    self.report(epoch, total / step)
        clipped = sum(norm > (settings.clip or math.inf) for norm in norms)
        return Epoch(total / steps, sum(norms) / steps, max(norms), clipped / steps)

    def report(self, epoch: int, loss: float) -> None:
        if self.progress:
            self.progress(
                Progress(epoch, self.settings.epochs, self.optimiser.steps, self.steps, loss, self.score)
            )

    def judge(self, record: Epoch, epoch: int) -> None:
        history, better = self.history, True
        if not self.weights_are_finite():
            raise self.diverged("a weight", f"after epoch {epoch}")
        if self.task.evaluate:
            score, loss = self.task.evaluate()
            if not math.isfinite(score + (loss or 0)):
                raise self.diverged("the development loss", f"after epoch {epoch}")
            self.score = float(score)
            record = replace(record, dev_score=self.score, dev_loss=None if loss is None else float(loss))
            top = max(map(_rank, [*history.epochs, record]))
            better = _rank(record) == top or self.score > top[0] - self.task.tolerance
        history.epochs.append(record)
        if better:
            self.keep()
            history.best_epoch = epoch
            if self.on_best:
                self.on_best()

    def diverged(self, what: str, when: str) -> TrainingError:
        settings, best = self.settings, self.history.best_epoch
        unbounded = "the cell's state grows without bound or its equations divide by zero"
        if not self.optimiser.steps:
            cause = f"no weight had changed yet, so probably {unbounded}; try tanh or a gated cell"
        else:
            advice = "a lower lr" if settings.clip else "clip=1.0 or a lower lr"
            cause = f"probably lr={settings.lr:g} is too high, or {unbounded}; try {advice}"
        kept = f"the weights of epoch {best}" if best else "the earlier weights"
        return TrainingError(f"{what} is not finite {when}: {cause} ({kept} are kept)")


def _rank(epoch: Epoch) -> tuple[float, float]:
    """Scores on a small development set often tie; then the lower loss wins, or else the later epoch."""
    return epoch.dev_score or 0.0, -(epoch.dev_loss or 0.0)
