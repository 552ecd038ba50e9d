"""`facejax rate`, `rank` and `average`."""

import sys
import webbrowser
from argparse import Namespace
from contextlib import suppress

from facejax.cli.experiment import command_line
from facejax.cli.output import each, emit, note_crowd
from facejax.io.folders import as_list
from facejax.io.images import ImageLike, describe
from facejax.preference.faces import write_averages
from facejax.preference.ranker import load_ranker
from facejax.preference.server import rating_server
from facejax.progress import note, printable
from facejax.recognition.photos import EmbeddedPhoto, embed_photos, with_face


def rate(arguments: Namespace) -> None:
    """Serve the rating page until Ctrl-C."""
    options = {name: getattr(arguments, name) for name in ("features", "aligned", "goal", "port")}
    with rating_server(arguments.data, arguments.output, **options) as server:
        print(server.url, flush=True)
        note("Open that address in a browser. Each choice is saved at once; Ctrl-C stops.")
        if sys.stdout.isatty() and not arguments.no_browser:
            webbrowser.open(server.url)
        with suppress(KeyboardInterrupt):
            server.serve_forever()
    flags = [f"--config.data={arguments.data}", f"--config.choices={arguments.output}"]
    flags += ["--config.aligned"] if arguments.aligned else []
    flags += [f"--config.features={arguments.features}"] if arguments.features else []
    flags += [f"--plugin={plugin}" for plugin in arguments.plugin]
    note("")
    note(f"Train on them: {command_line('preference', flags)}")


def rank(arguments: Namespace) -> int:
    """Print the photographs, the most liked first."""
    ranker = load_ranker(arguments.model)
    paths = as_list(arguments.paths)
    scores = {}

    def score(path: ImageLike, photo: EmbeddedPhoto) -> None:
        note_crowd(describe(path), photo.count)
        scores[describe(path)] = float(ranker.scores_of(photo.embeddings)[0])

    status = each(
        paths, map(with_face, embed_photos(paths, ranker.features, aligned=arguments.aligned, check_crops=False)), score
    )
    for path, value in sorted(scores.items(), key=lambda item: -item[1]):
        emit(arguments, {"path": path, "score": value}, f"{value:+7.3f} {path}")
    return status


def average(arguments: Namespace) -> None:
    """Write a folder's faces aligned, with averages of pairs of them."""
    write_averages(arguments.data, arguments.output, arguments.count, arguments.seed, arguments.aligned)
    print(f"Wrote the aligned faces and {arguments.count} averages to {printable(arguments.output)}")
