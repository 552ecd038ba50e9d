"""What every entry point does around its work."""

import argparse
import math
import os
import re
import sqlite3
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from facejax.errors import FacejaxError
from facejax.interrupts import sigterm_as_interrupt
from facejax.progress import note, noticing_left_out, printable

# XLA and OpenCV have no class of error for it.
_OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|out of memory|insufficient memory|bad_alloc", re.IGNORECASE)


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one line."""

    def error(self, message: str) -> NoReturn:
        """Exit with status 2, and without the usage."""
        self.exit(2, f"error: {printable(message)} (see {self.prog} --help)\n")


def add_plugin_option(parser: argparse.ArgumentParser) -> None:
    """Add `--plugin`, whose values are for `load_plugin`."""
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="FILE_OR_MODULE",
        help="import this first, for the networks, losses, sources, protocols or templates that it registers",
    )


def complain(problem: object) -> None:
    """Report a failure in one line."""
    note(f"error: {problem}")


def guarded(work: Callable[[], int]) -> int:
    """The exit status of `work`. A failure that the user can act on becomes one line and status 2."""
    try:
        with noticing_left_out() as left_out, sigterm_as_interrupt():
            status = work()
        sys.stdout.flush()
        if not left_out:
            return status
        complain(f"finished, but without {len(left_out)} of the photographs; they are named above")
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (FacejaxError, sqlite3.Error) as error:
        complain(error)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt:
        note("Interrupted.")
        return 130
    except Exception as error:
        if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
            complain(
                f"out of memory; use a smaller size, batch or network ({str(error).strip()[:200] or 'MemoryError'})"
            )
        else:  # A bug. Python's own status 1 would tell a script that `verify` saw two people.
            sys.excepthook(*sys.exc_info())
    return 2


def reader(default: Any, item_like: Any = "") -> Callable[[str], Any]:
    """Reads a setting of the default's type. Lists go by commas, and no number is negative.

    The items of a list that is empty by default have the type of `item_like`.
    """

    def read(text: str) -> Any:
        if isinstance(default, str):
            return text
        if isinstance(default, tuple):
            items = [item.strip(" '\"") for item in text.strip("()[]").split(",") if item.strip()]
            kind = default[0] if default else item_like
            return tuple(map(reader(kind), items))
        with suppress(KeyError, ValueError):
            if isinstance(default, bool):
                return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
            if 0 <= (number := type(default)(text)) < math.inf:
                return number
        raise argparse.ArgumentTypeError(f"expected a value like {default!r}, not {text!r}")

    return read
