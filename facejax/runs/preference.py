"""The faces and the tastes that the preference experiment's config names."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from facejax.detection.photo import digest
from facejax.errors import FacejaxError
from facejax.io.downloads import sha256
from facejax.preference.choices import read_choices, read_ratings
from facejax.preference.faces import list_faces, prepare_faces
from facejax.preference.features import default_features, load_features
from facejax.preference.random_pairs import asked_at_random
from facejax.preference.record import read_record
from facejax.preference.selection import selection_problem
from facejax.preference.siamese import SiameseSettings
from facejax.preference.study import Study, StudySettings, Taste, rater_taste, simulated_taste
from facejax.preference.summary import summarise
from facejax.progress import track
from facejax.runs.folder import Run


def load_study(run: Run) -> tuple[Study, dict[int, Taste]]:
    """The tastes are by rater. One person, real or simulated, is rater 0."""
    config = run.config
    if (config.choices and config.ratings) or not (config.choices or config.ratings or config.data == "demo"):
        raise FacejaxError("give either --config.choices, as `facejax rate` writes them, or --config.ratings")
    photos = list_faces(config.data)
    names = [photo.name for photo in photos]
    others = np.empty((0, len(photos)))
    wins = None
    if config.choices:
        record = read_record(Path(config.choices).expanduser())
        wins = read_choices(Path(config.choices).expanduser(), names, config.numbering, record.removed)
        if not len(wins):
            raise FacejaxError(f"{config.choices} has no choices yet; collect some with `facejax rate`")
    if config.prior_ratings and config.ratings:
        raise FacejaxError("prior_ratings goes with choices; with ratings, the table's other raters are the prior")
    if config.prior_ratings:
        rated = list_faces(config.prior_data or config.data)
        table = read_ratings(Path(config.prior_ratings).expanduser(), [photo.name for photo in rated])
        # A photograph in both sets must be one face, or its ratings would reach training while it is held out.
        places = {digest(photo.content()): index for index, photo in enumerate(photos)}
        columns = []
        for photo in rated:
            columns.append(places.setdefault(digest(photo.content()), len(photos)))
            if columns[-1] == len(photos):
                photos.append(replace(photo, name=f"prior/{photo.name}", person=f"prior/{photo.person}"))
        others = np.full((len(table), len(photos)), np.nan)
        others[:, columns] = table

    features = load_features(config.features or default_features(config.data), config.weights)
    faces = prepare_faces(photos, features.crop, config.aligned)
    tables = {
        key: sha256(Path(config[key]).expanduser()) for key in ("choices", "ratings", "prior_ratings") if config[key]
    }
    if config.method == "siamese":  # The other methods keep no checkpoint, so more choices can simply be refitted.
        run.depends_on(data=faces.fingerprint, features=features.fingerprint, **tables)
    else:
        run.depends_on()
    plain = {field.name: config[field.name] for field in fields(StudySettings) if field.name != "siamese"}
    settings = StudySettings(**plain, siamese=SiameseSettings(**config.siamese))
    if config.ratings:
        ratings = read_ratings(Path(config.ratings).expanduser(), names)
        raters = range(len(ratings))[config.first_rater :][: config.raters]
        if not raters:
            raise FacejaxError(f"{config.ratings} has {len(ratings)} raters, counted from 0")
        return Study(faces, features, settings), {rater: rater_taste(ratings, rater, config.prior) for rater in raters}
    study = Study(faces, features, settings)
    if wins is None:
        return study, {0: simulated_taste(faces, config.seed)}
    own = slice(len(names))  # The faces after these are only for the prior.
    problem = selection_problem(features, study.embeddings[own], study.family[own])
    return study, {0: Taste(others, wins, is_random=asked_at_random(wins, names, record, problem))}


def measure_tastes(run: Run, study: Study, tastes: dict[int, Taste]) -> dict[str, Any]:
    """The run's results: how well these tastes are predicted on held-out faces."""
    config = run.config
    results: dict[str, Any] = {"simulated": not (config.choices or config.ratings)}
    if config.choices:
        taste = tastes[0]
        assert taste.wins is not None
        measurements = study.measure_choices(taste, config.draws, run.stage(""))
        results["choices"] = len(taste.wins)
        results["random_choices"] = len(taste.testable(taste.wins))
    else:
        # Each rater of a table has one draw of held-out faces, and the simulated one has several.
        raters = {rater: rater for rater in tastes} if config.ratings else dict.fromkeys(range(config.draws or 1), 0)
        measurements = [
            study.measure(tastes[rater], draw, run.stage(f"draw-{draw}"), rater)
            for draw, rater in track(raters.items(), "Measuring", len(raters))
        ]
    return {**summarise([one for one in measurements if one], study.family), **results}
