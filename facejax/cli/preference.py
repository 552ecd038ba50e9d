"""`facejax rate`, `rank` and `average`."""

import sys
import webbrowser
from argparse import Namespace
from contextlib import suppress

from facejax.cli.output import each, emit, note_crowd
from facejax.io.images import ImageLike, describe, expand_folders
from facejax.preference.faces import write_averages
from facejax.preference.ranker import load_ranker
from facejax.preference.server import rating_server
from facejax.progress import note
from facejax.recognition.photos import Sighting, sight


def rate(arguments: Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("features", "aligned", "goal", "port")}
    with rating_server(arguments.data, arguments.output, **options) as server:
        print(server.url, flush=True)
        note("Open that address in a browser. Each choice is saved at once; Ctrl-C stops.")
        if sys.stdout.isatty() and not arguments.no_browser:
            webbrowser.open(server.url)
        with suppress(KeyboardInterrupt):
            server.serve_forever()
    note(
        f"\nTrain on them: python -m experiments.preference --config.data={arguments.data} "
        f"--config.choices={arguments.output}"
    )


def rank(arguments: Namespace) -> int:
    ranker, paths, scores = load_ranker(arguments.model), expand_folders(arguments.paths), {}

    def score(path: ImageLike, sighting: Sighting) -> None:
        note_crowd(describe(path), sighting.count)
        scores[describe(path)] = float(ranker.scores_of(sighting.embeddings)[0])

    status = each(paths, sight(paths, ranker.features, aligned=arguments.aligned), score)
    for path, value in sorted(scores.items(), key=lambda item: -item[1]):
        emit(arguments, {"path": path, "score": value}, f"{value:+7.3f} {path}")
    return status


def average(arguments: Namespace) -> None:
    write_averages(arguments.data, arguments.output, arguments.count, arguments.seed, arguments.aligned)
    print(f"Wrote the aligned faces and {arguments.count} averages to {arguments.output}")
