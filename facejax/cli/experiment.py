"""The command line of an experiment: `--workdir`, `--preset`, and a flag for every key of its config."""

import argparse
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from facejax.cli.guard import Parser, add_plugin_option, guarded, reader
from facejax.data.sources import downloads_for
from facejax.io.downloads import needing
from facejax.process import speed_up
from facejax.progress import printable
from facejax.registry import load_plugin
from facejax.runs.config import Keys, configure, flatten, setting_text
from facejax.runs.folder import Run, default_folder, open_run
from facejax.training import processes

Presets = Mapping[str, Mapping[str, Any]]


def main(
    name: str,
    description: str | None,
    keys: Keys,
    presets: Presets,
    recipe: Callable[[Run], str],
    *,
    distributed: bool = False,
    other_outputs: Sequence[str] = (),
) -> None:
    """Parse the arguments, run `recipe`, and print the summary that it returns, if this process made one.

    A `distributed` experiment may span several processes. `other_outputs` is as for `open_run`.
    """
    arguments = build_parser(name, description, keys, presets, distributed).parse_args()

    def work() -> int:
        speed_up()
        for plugin in arguments.plugin:
            load_plugin(plugin)
        config = _config_from(arguments, keys, presets)
        folder = arguments.workdir or default_folder(name, config, keys)
        if distributed and (arguments.coordinator or arguments.processes or arguments.process):
            processes.join(arguments.coordinator or "", arguments.processes, arguments.process)
        downloads = downloads_for(config.get("data"), config.get("eval_data"))
        with needing(*downloads), open_run(folder, config, keys, other_outputs) as run:
            if summary := recipe(replace(run, keys=keys, command=command_line(name, sys.argv[1:]))):
                print(f"{summary}\nReport: {printable(folder / 'report.html')}")
        processes.wait_for_others()
        return 0

    processes.exit_process(guarded(work))


def command_line(name: str, arguments: Sequence[str]) -> str:
    """What to type into a shell to run this experiment with these arguments."""
    return shlex.join(["python", "-m", f"experiments.{name}", *arguments])


def build_parser(name: str, description: str | None, keys: Keys, presets: Presets, distributed: bool) -> Parser:
    """The parser of one experiment, whose `--help` explains every key."""
    parser = Parser(
        prog=f"python -m experiments.{name}",
        usage="%(prog)s [--workdir DIR] [--preset NAME] [--config.KEY=VALUE ...]",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--workdir", type=Path, help=f"the run's folder (default: runs/{name}-HASH, by its settings)")
    parser.add_argument("--preset", "--config", choices=list(presets), default="default", help="settings to start from")
    add_plugin_option(parser)
    if distributed:
        parser.add_argument("--coordinator", metavar="HOST:PORT", help="to train on several machines: the first one")
        parser.add_argument("--processes", type=int, metavar="N", help="how many take part (default: ask Slurm)")
        parser.add_argument("--process", type=int, metavar="I", help="which of them this is, from 0")
    settings = parser.add_argument_group("settings")
    for dotted, default in flatten(configure(keys, presets["default"]).to_dict()).items():
        key = keys[dotted]
        shown = setting_text(default)
        choices = f": {', '.join(key.choices)}" if key.choices else ""
        text = key.help + choices + (f" (default: {shown})" if shown else "")
        optional: dict[str, Any] = {"nargs": "?", "const": True} if isinstance(default, bool) else {}
        settings.add_argument(
            f"--config.{dotted}",
            type=reader(default, key.item_like),
            metavar="X",
            help=text.replace("%", "%%"),
            **optional,
        )
    return parser


def _config_from(arguments: argparse.Namespace, keys: Keys, presets: Presets) -> ConfigDict:
    flags = {name: getattr(arguments, f"config.{name}") for name in keys}
    given = {name: value for name, value in flags.items() if value is not None}
    for name, value in given.items():
        keys[name].check(name, value)
    return configure(keys, {**presets[arguments.preset], **given})
