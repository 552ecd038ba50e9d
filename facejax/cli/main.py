"""The `facejax` command. Only the module of the command that runs is imported."""

import gc
import keyword
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from facejax.cli.arguments import build_parser
from facejax.cli.guard import guarded
from facejax.io.downloads import needing
from facejax.process import importing, speed_up
from facejax.registry import load_plugin

_MODULES = {
    **dict.fromkeys(("detect", "people", "rename", "forget", "lists", "cache"), "plain"),
    **dict.fromkeys(("enroll", "identify", "reembed", "cluster", "name"), "galleries"),
    **dict.fromkeys(("rate", "rank", "average"), "preference"),
    **dict.fromkeys(("calibrate", "export", "import"), "models"),
    "stylize": "style",
    "compare": "runs",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = build_parser().parse_args(argv)

    def work() -> int:
        module = _MODULES.get(arguments.command, "faces")
        with importing():
            if module != "plain" or getattr(arguments, "detector", None):
                speed_up()
            function = arguments.command + "_" * keyword.iskeyword(arguments.command)
            command = getattr(import_module(f"facejax.cli.{module}"), function)
        from facejax.data.sources import downloads_for

        for plugin in getattr(arguments, "plugin", ()):
            load_plugin(plugin)
        with needing(*downloads_for(getattr(arguments, "data", None))):
            return command(arguments) or 0

    return guarded(work)


def run() -> NoReturn:
    """`main` as a whole process."""
    status = main()
    gc.freeze()  # Or Python would spend a third of a second looking for garbage in JAX on its way out.
    sys.exit(status)
