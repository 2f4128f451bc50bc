"""The command that runs the whole book."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from shiftlab.cli.experiments import SchedulerOption, progress_bar
from shiftlab.cli.start import DeviceOption, start_jax
from shiftlab.errors import ShiftlabError


def book(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME_OR_FILE]...",
            help="Only these: built-in names, patterns such as '*-7.*', or YAML files.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder; by default runs/book, or runs/book-quick.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Use fewer trials.")] = False,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, help="Configs at once; by default one a core, up to 4, on a CPU."),
    ] = None,
    device: DeviceOption = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Run every table and figure of the book, or finish them, and write one HTML report."""
    from rich.progress import TaskID

    from shiftlab.book import page, run
    from shiftlab.book.items import Item
    from shiftlab.book.verdicts import Word
    from shiftlab.runner.results import Execution

    configs, items = run.choose(names or []), list[Item]()
    out = out or Path("runs", "book-quick" if quick else "book")
    prepare, width = partial(start_jax, device), max(map(len, configs))
    stream = run.run(configs, out, quick=quick, jobs=jobs, scheduler=scheduler, prepare=prepare)
    with closing(stream), progress_bar() as bar:
        whole, running = bar.add_task("Configs", total=len(configs)), dict[str, TaskID]()
        for name, news in stream:
            if isinstance(news, Item):
                items.append(news)
                bar.advance(whole)
                if name in running:
                    bar.remove_task(running.pop(name))
                claims = f" Claims that hold: {news.claims}." if news.claims else ""
                line = f"{name:<{width}}  {page.verdict(news)}. {news.finding.reason}{claims}"
                if news.entry.execution:
                    line += f" {news.entry.execution}"
                print(line, flush=True)
            else:
                if name not in running:
                    running[name] = bar.add_task(name)
                bar.update(running[name], completed=news.done, total=news.total)
    print(", ".join(f"{word}: {count}" for word, count in page.totals(items).items()).capitalize())
    executions = [item.entry.execution for item in items if item.entry.execution]
    computed_count = sum(execution.computed_count for execution in executions)
    print(Execution(computed_count, sum(execution.reused_count for execution in executions)))
    if quick:
        print(page.QUICK)
    print(f"The report is {out / page.REPORT}")
    if unfinished := [own.name for own in items if not own.results or own.word == Word.FAILED]:
        raise ShiftlabError(f"These did not run to a result: {', '.join(unfinished)}.")
