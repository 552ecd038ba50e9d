"""What every entry point does around its work."""

import argparse
import math
import os
import sqlite3
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from facejax.errors import FacejaxError
from facejax.io.tables import is_number
from facejax.progress import LEFT_OUT


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def complain(problem: object) -> None:
    print("error:", " ".join(str(problem).splitlines()), file=sys.stderr)


def guarded(work: Callable[[], int]) -> int:
    """The exit status of `work`. A failure that the user can act on becomes one line and status 2."""
    try:
        left_out: set[str] = set()
        LEFT_OUT.set(left_out)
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
        print("Interrupted.", file=sys.stderr)
        return 130
    except Exception:  # A bug. Python's own status 1 would tell a script that `verify` saw two people.
        sys.excepthook(*sys.exc_info())
    return 2


def reader(default: Any) -> Callable[[str], Any]:
    """Reads a setting of the default's type. Lists go by commas, and no number is negative."""

    def read(text: str) -> Any:
        if isinstance(default, str):
            return text
        if isinstance(default, tuple):
            items = [item.strip(" '\"") for item in text.strip("()[]").split(",") if item.strip()]
            kind = default[0] if default else 0.0 if all(map(is_number, items)) else ""
            return tuple(map(reader(kind), items))
        with suppress(KeyError, ValueError):
            if isinstance(default, bool):
                return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
            if 0 <= (number := type(default)(text)) < math.inf:
                return number
        raise argparse.ArgumentTypeError(f"expected a value like {default!r}, not {text!r}")

    return read
