"""Whether the preference headline is true: python -m benchmarks.rating FACES RATINGS.csv [--coin]

Each rater of the table answers the rating page's server by their scores, and skips ties. Some faces are kept aside,
and the saved model's accuracy on all their pairs is what the headline should have said.
"""

import argparse
import http.client
import json
import shutil
import tempfile
import threading
from contextlib import closing, contextmanager
from itertools import combinations
from pathlib import Path

import numpy as np

import facejax
from experiments import preference
from facejax.preference.choices import read_ratings, wins_from_scores
from facejax.preference.faces import list_faces
from facejax.runs.config import configure
from facejax.runs.folder import Run


@contextmanager
def serving(faces, choices, **options):
    with facejax.rating_server(faces, choices, **options) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def answer(server, decide, count):
    """Act as the page does until `count` choices are saved. `decide` takes two names and gives an action."""

    def ask(method, route, body=None):
        with closing(http.client.HTTPConnection(server.host)) as connection:
            connection.request(method, f"/{server.token}/{route}", body)
            return json.load(connection.getresponse())

    state = ask("GET", "state")
    while state["pair"] and state["done"] < count:
        action = decide(*server.faces.names[state["pair"]])
        state = ask("POST", "act", json.dumps({"turn": state["turn"], "action": action}))


def by_scores(scores):
    return lambda a, b: "first" if scores[a] > scores[b] else "second" if scores[a] < scores[b] else "skip"


def train(folder, **settings):
    """Run the experiment on the folder's faces and choices, and give its results."""
    settings = {"data": str(folder / "faces"), "choices": str(folder / "me.csv"), "curve": False, **settings}
    preference.recipe(Run(folder / "run", configure(preference.KEYS, settings), keys=preference.KEYS))
    return json.loads((folder / "run" / "results.json").read_text())


def accuracy_on(run, paths, scores, **options):
    predicted = facejax.load_ranker(run).scores(paths, **options)
    chosen, other = wins_from_scores(scores, np.array(list(combinations(range(len(paths)), 2)))).T
    return float(np.mean(predicted[chosen] > predicted[other]))


def sitting(folder, photos, scores, options, rng):
    order = rng.permutation(len(photos))
    aside = order[: options.aside]
    (folder / "faces").mkdir()
    for face in order[options.aside :]:
        shutil.copy(photos[face].path, folder / "faces")
    decide = by_scores({photo.name: score for photo, score in zip(photos, scores, strict=True)})
    with serving(folder / "faces", folder / "me.csv", seed=rng.integers(2**32)) as server:
        answer(server, (lambda *_: rng.choice(["first", "second"])) if options.coin else decide, options.choices)
    results = train(folder)
    if options.coin:
        return results
    return {**results, "truth": accuracy_on(folder / "run", [photos[face].path for face in aside], scores[aside])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces")
    parser.add_argument("ratings", type=Path)
    parser.add_argument("--first-rater", type=int, default=0)
    parser.add_argument("--raters", type=int, default=20)
    parser.add_argument("--choices", type=int, default=200)
    parser.add_argument("--aside", type=int, default=30, help="faces that the page never shows")
    parser.add_argument("--coin", action="store_true", help="answer by tossing a coin")
    options = parser.parse_args()
    photos = list_faces(options.faces)
    ratings = read_ratings(options.ratings, [photo.name for photo in photos])
    rows = []
    for rater in range(options.first_rater, options.first_rater + options.raters):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(sitting(Path(folder), photos, ratings[rater], options, np.random.default_rng(rater)))
        shown = ("accuracy", "interval_low", "interval_high", "test_pairs", "above_chance", "truth")
        print(json.dumps({"rater": rater, **{key: rows[-1].get(key) for key in shown}}), flush=True)
    print(f"Told that the model beats chance: {sum(row['above_chance'] for row in rows)} of {len(rows)}")
    if not options.coin:
        headline, truth = (np.mean([row[key] for row in rows]) for key in ("accuracy", "truth"))
        covered = sum(row["interval_low"] <= row["truth"] <= row["interval_high"] for row in rows)
        print(f"Mean headline {headline:.1%}; on the faces kept aside {truth:.1%}; covered for {covered}")


if __name__ == "__main__":
    main()
