"""`recurra inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from recurra.cli.arguments import Model, Threads, load_tagger, use_threads
from recurra.errors import InputError


def inspect(
    model: Model,
    texts: Annotated[
        list[str], Argument(metavar="TEXT...", help="Each in quotes. Two are compared word by word.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE", help="The page to write.")] = Path(
        "report.html"
    ),
    threads: Threads = None,
) -> None:
    """Write a page that shows a model's gates, memory and gradients on some texts."""
    from recurra import report
    from recurra.cli.display import say
    from recurra.estimators.atomic import check_writable

    use_threads(threads)
    tagger = load_tagger(
        model,
        otherwise="which reads arrays and not texts; in Python, "
        'recurra.inspect(model, x).save("report.html") writes its page',
    )
    if output.exists() and output.samefile(model):
        raise InputError(f"{output}: is the model, which the page would replace")
    check_writable(output)
    page = report.inspect(tagger, *texts)
    page.save(output)
    say(*repr(page.diagnosis).split("\n"), f"Wrote {output}: open it in a browser.")
