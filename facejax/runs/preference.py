"""The faces and the tastes that the preference experiment's config names."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from facejax.detection.photo import digest
from facejax.errors import FacejaxError
from facejax.io.downloads import sha256
from facejax.preference.choices import read_choices, read_ratings
from facejax.preference.faces import list_faces, prepare_faces
from facejax.preference.features import default_features, load_features
from facejax.preference.siamese import SiameseSettings
from facejax.preference.study import Study, StudySettings, Taste, rater_taste, simulated_taste
from facejax.runs.folder import Run


def load_study(run: Run) -> tuple[Study, dict[int, Taste]]:
    """The tastes are by rater or, for one person, by the number of the draw of held-out faces."""
    config = run.config
    if (config.choices and config.ratings) or not (config.choices or config.ratings or config.data == "demo"):
        raise FacejaxError("give either --config.choices, as `facejax rate` writes them, or --config.ratings")
    photos = list_faces(config.data)
    names = [photo.name for photo in photos]
    others = np.empty((0, len(photos)))
    wins = read_choices(Path(config.choices), names, config.numbering) if config.choices else None
    if config.prior_ratings and config.ratings:
        raise FacejaxError("prior_ratings goes with choices; with ratings, the table's other raters are the prior")
    if config.prior_ratings:
        rated = list_faces(config.prior_data or config.data)
        table = read_ratings(Path(config.prior_ratings), [photo.name for photo in rated])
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
    tables = {key: sha256(Path(config[key])) for key in ("choices", "ratings", "prior_ratings") if config[key]}
    if config.method == "siamese":  # The other methods keep no checkpoint, so more choices can simply be refitted.
        run.depends_on(data=faces.fingerprint, features=features.fingerprint, **tables)
    else:
        run.depends_on()
    plain = {field.name: config[field.name] for field in fields(StudySettings) if field.name != "siamese"}
    settings = StudySettings(**plain, siamese=SiameseSettings(**config.siamese))
    if config.ratings:
        ratings = read_ratings(Path(config.ratings), names)
        raters = range(len(ratings))[config.first_rater :][: config.raters]
        if not raters:
            raise FacejaxError(f"{config.ratings} has {len(ratings)} raters, counted from 0")
        return Study(faces, features, settings), {rater: rater_taste(ratings, rater, config.prior) for rater in raters}
    taste = simulated_taste(faces, config.seed) if wins is None else Taste(others, wins)
    return Study(faces, features, settings), dict.fromkeys(range(max(1, config.draws)), taste)
