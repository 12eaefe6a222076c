"""What people read: tables, coloured entities and the progress of training. The only importer of Rich."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from recurra.cli.output import visible
from recurra.text.example import Example

if TYPE_CHECKING:
    from recurra.training import Progress

_COLOURS = ("green", "cyan", "magenta", "yellow", "blue", "red")


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = 1000  # a file has no edge to fold a table at
    return made


def say(*lines: str | Text) -> None:
    out = console()
    for line in lines:
        out.print(visible(line) if isinstance(line, str) else line, soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], names: int = 1) -> None:
    """The first `names` columns are words, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < names else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(visible(cell)) for cell in row))
    console().print(table, end="\n")
    say("")


def marked(example: Example, lead: str = "") -> Text:
    """Such as `leave [Taipei origin 0.99] today  -> book_flight 0.98`: it also reads without colours."""
    line = Text(lead)
    if example.tags and not example.entities and set(example.tags) != {"O"}:
        for token, tag in zip(example.tokens, example.tags, strict=True):
            line.append(visible(token)).append(f"/{visible(tag)} ", _colour(tag))
    else:
        done = 0
        for entity in example.entities:
            colour = _colour(entity.label)
            line.append(visible(example.text[done : entity.start]))
            line.append("[", colour).append(visible(entity.text), f"bold {colour}")
            line.append(f" {_scored(entity.label, entity.score)}]", colour)
            done = entity.end
        line.append(visible(example.text[done:]))
    if example.intent is not None:
        line.append("  -> ", "dim").append(_scored(example.intent, example.intent_score), "bold")
    return line


def _colour(label: str) -> str:
    return _COLOURS[zlib.crc32(label.encode(errors="replace")) % len(_COLOURS)]


def _scored(label: str, score: float | None) -> str:
    return visible(label) + ("" if score is None else f" {score:.2f}")


def percent(share: float) -> str:
    return f"{100 * share:.2f}"


@contextmanager
def training_progress() -> Iterator[Callable[["Progress"], None]]:
    """A callback that shows training on standard error: a bar on a terminal, else a line an epoch."""
    from rich import progress

    out = console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    bar = progress.Progress(*columns, console=out, refresh_per_second=4)
    with bar if out.is_terminal else nullcontext():
        task = bar.add_task("preparing", total=None)
        scored = False

        def show(state: "Progress") -> None:
            nonlocal scored
            status = f"epoch {state.epoch}/{state.epochs}  loss {state.loss:.4f}"
            if state.score is not None:
                scored = True
                status += f"  score {percent(state.score)}"
            elif scored:
                status += "  (again, with the held-out sentences)"
            bar.update(task, description=status, completed=state.step, total=state.steps)
            if not out.is_terminal and state.step * state.epochs >= state.epoch * state.steps:
                out.print(status)

        yield show
