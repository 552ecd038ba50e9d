"""The command line of an experiment: `--workdir`, `--preset`, and a flag for every key of its config."""

import argparse
import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from facejax.cli.guard import Parser, guarded, reader
from facejax.process import speed_up
from facejax.training import devices
from facejax.training.run import Run, flatten, open_run


def main(
    name: str,
    description: str | None,
    get_config: Callable[[str], ConfigDict],
    presets: Mapping[str, Any],
    recipe: Callable[[Run], str],
    distributed: bool = False,
) -> None:
    """Parse the arguments, run `recipe`, and print the summary that it returns, if this process made one."""
    parser = Parser(
        prog=f"python -m experiments.{name}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--workdir", type=Path, help=f"the run's folder (default: runs/{name}-HASH, by its settings)")
    parser.add_argument("--preset", "--config", choices=list(presets), default="default", help="settings to start from")
    if distributed:
        parser.add_argument("--coordinator", metavar="HOST:PORT", help="to train on several machines: the first one")
        parser.add_argument("--processes", type=int, metavar="N", help="how many take part (default: ask Slurm)")
        parser.add_argument("--process", type=int, metavar="I", help="which of them this is, from 0")
    for key, default in flatten(get_config("default").to_dict()).items():
        optional: dict[str, Any] = {"nargs": "?", "const": True} if isinstance(default, bool) else {}
        parser.add_argument(
            f"--config.{key}", type=reader(default), metavar="X", help=f"default: {default!r}", **optional
        )
    arguments = parser.parse_args()
    config = get_config(arguments.preset)
    given = {key: value for key, value in vars(arguments).items() if key.startswith("config.") and value is not None}
    config.update_from_flattened_dict(given, strip_prefix="config.")
    settings = hashlib.sha256(config.to_json(sort_keys=True).encode()).hexdigest()[:8]
    folder = arguments.workdir or Path("runs") / f"{name}-{settings}"

    def work() -> int:
        speed_up()
        if distributed and (arguments.coordinator or arguments.processes or arguments.process):
            devices.join(arguments.coordinator or "", arguments.processes, arguments.process)
        with open_run(folder, config) as run:
            if summary := recipe(run):
                print(f"{summary}\nReport: {folder / 'report.html'}")
        devices.part()
        return 0

    devices.leave(guarded(work))
