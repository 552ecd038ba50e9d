"""Learn one person's taste in faces from their choices between pairs.

    python -m experiments.preference                                            the demo faces, with a simulated rater
    python -m experiments.preference --config.data=faces --config.choices=me.csv          what `facejax rate` collected
    python -m experiments.preference --config.data=faces --config.ratings=ratings.csv     many raters' scores

Then `facejax rank RUN PHOTOS` ranks new faces. docs/results.md has run times and accuracies.
"""

import numpy as np

from facejax.cli.experiment import main
from facejax.detection.align import head_crop
from facejax.preference.choices import NUMBERINGS
from facejax.preference.faces import list_faces, prepare_faces
from facejax.preference.features import default_features
from facejax.preference.fitting import METHODS
from facejax.preference.ranker import save_ranker
from facejax.preference.siamese import SiameseSettings
from facejax.preference.study import StudySettings
from facejax.preference.summary import verdict
from facejax.reports.preference import write_report
from facejax.runs.config import ALIGNED, SEED, Key
from facejax.runs.folder import Run
from facejax.runs.preference import load_study, measure_tastes

PRESETS: dict[str, dict[str, object]] = {"default": {}, "study": {"features": "fc6", "method": "svm", "prior": False}}
KEYS = {
    "data": Key("demo", "a folder of photographs, or demo"),
    "aligned": ALIGNED,
    "choices": Key("", "one person's choices, as `facejax rate` writes them, or a .mat"),
    "numbering": Key("", f"if the choices' face numbers are ambiguous: {', '.join(NUMBERINGS)}"),
    "draws": Key(
        5, "for one person: how often to draw held-out faces; few choices take as many as test them all", most=10_000
    ),
    "prior_ratings": Key("", "other people's ratings, to start that person from"),
    "prior_data": Key("", "the faces that those people rated, if they are not data"),
    "ratings": Key("", "a table of many raters' scores, in place of choices"),
    "first_rater": Key(0, "the first row of ratings to use, from 0; the saved model is this rater's"),
    "raters": Key(60, "how many rows to use", least=1),
    "pairs": Key(StudySettings.pairs, "how many choices to derive from each rater's scores", least=5),
    "prior": Key(True, "start each rater from the table's other raters"),
    "active": Key(StudySettings.active, "above 0, compare this many chosen questions with twice as many random ones"),
    "features": Key(
        "", "dlib-layers, fc6, fc7, pixels, dlib or a run's folder; empty is dlib-layers, or pixels for the demo"
    ),
    "weights": Key("", "for fc6 and fc7: VGG-Face's .mat, or a safetensors file; empty means ImageNet's"),
    "method": Key(StudySettings.method, "the model", choices=(*METHODS, "siamese")),
    "cost": Key(StudySettings.cost, "C, the inverse of the regularisation; at 0 it is cross-validated over faces"),
    "siamese.steps": Key(SiameseSettings.steps, "steps of fine-tuning", least=1),
    "siamese.batch_size": Key(SiameseSettings.batch_size, "pairs in a step", least=1),
    "siamese.hidden": Key(SiameseSettings.hidden, "units in the dense head", least=1),
    "siamese.learning_rate": Key(SiameseSettings.learning_rate, "the head's peak learning rate"),
    "siamese.network_learning_rate": Key(
        SiameseSettings.network_learning_rate, "the shared branches' peak learning rate"
    ),
    "siamese.augmentation": Key(
        SiameseSettings.augmentation, "the strength of random changes of pose and light", most=10
    ),
    "test_share": Key(
        StudySettings.test_share, "the share of the faces to hold out; with few choices, a quarter of it", most=1
    ),
    "curve": Key(StudySettings.curve, "also measure the accuracy after fewer choices"),
    "seed": SEED,
}


def recipe(run: Run) -> str:
    """Measure the model on held-out faces, then fit it to all of them and save it."""
    config = run.config
    study, tastes = load_study(run)
    results = measure_tastes(run, study, tastes)

    taste = next(iter(tastes.values()))
    everyone = np.ones(len(study.faces), bool)
    ranker = study.fit(
        taste,
        taste.choices_among(everyone, config.pairs, np.random.default_rng(config.seed)),
        everyone,
        run.stage("final"),
    )
    save_ranker(ranker, run.folder / "model", config.features or default_features(config.data), config.weights)
    shown = prepare_faces(list_faces(config.data), head_crop(160, 128), config.aligned)
    write_report(run, study, shown, ranker.scores_of(study.embeddings_for(ranker)[: len(shown)]), results)
    run.write_results(results)
    headline, details = verdict(results)
    return ("The rater is simulated, not a person. " if results["simulated"] else "") + f"{headline}. {details}"


if __name__ == "__main__":
    main("preference", __doc__, KEYS, PRESETS, recipe)
