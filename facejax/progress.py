"""Progress and notes, on stderr."""

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

_SECONDS_BETWEEN_LINES = 20
# Control characters, line separators, changes of writing direction, and the bytes of names that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
LEFT_OUT: ContextVar[set[str] | None] = ContextVar("left_out", default=None)


def printable(text: object) -> str:
    r"""One line that a terminal only shows, whatever a file's name has put into it.

    >>> print(printable("a\nb\x1b[2J.jpg"))
    a\nb\x1b[2J.jpg
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def note(text: str) -> None:
    """Tell the user one line, on stderr."""
    print(printable(text), file=sys.stderr, flush=True)


def leave_out(problem: object) -> None:
    """Report a photograph that the work goes on without. An entry point shows it in its exit status."""
    note(f"Left out: {problem}")
    if (problems := LEFT_OUT.get()) is not None:
        problems.add(str(problem))


@contextmanager
def noticing_left_out() -> Iterator[set[str]]:
    """Yield a set that gathers what is left out in here."""
    problems: set[str] = set()
    token = LEFT_OUT.set(problems)
    try:
        yield problems
    finally:
        LEFT_OUT.reset(token)
        if (outer := LEFT_OUT.get()) is not None:
            outer |= problems


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Yield `update(done, status)`. A terminal gets a bar; a log file gets a line now and then."""
    from rich import progress as bars  # Not needed for `--help`.
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.fields[status]}", markup=False),
    )
    hidden = not console.is_terminal or total - done < 2
    bar = bars.Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty())
    with nullcontext() if hidden else bar:
        task = bar.add_task(title, total=total, completed=done, status="")
        printed = time.monotonic()
        first = None

        def update(count: int, status: str) -> None:
            nonlocal printed, first
            bar.update(task, completed=count, status=status)
            now = time.monotonic()
            first = first or (now, count)  # The pace counts from here, so that compiling is not part of it.
            if hidden and count > first[1] and now - printed > _SECONDS_BETWEEN_LINES:
                printed = now
                left = (now - first[0]) * (total - count) / (count - first[1])
                note(f"{title}: {count}/{total}, {left:.0f} s left {status}".rstrip())

        yield update


def track[T](items: Iterable[T], title: str, total: int) -> Iterator[T]:
    """Pass the items on, showing how many of `total` are done."""
    with progress(title, total) as update:
        for count, item in enumerate(items, 1):
            yield item
            update(count, "")
