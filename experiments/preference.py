"""Learn one person's taste in faces from their choices between pairs.

    python -m experiments.preference                                            the demo faces, with a simulated rater
    python -m experiments.preference --config.data=faces --config.choices=me.csv          what `facejax rate` collected
    python -m experiments.preference --config.data=faces --config.ratings=ratings.csv     many raters' scores

Then `facejax rank RUN PHOTOS` ranks new faces. docs/results.md has run times and accuracies.
"""

import numpy as np
from ml_collections import ConfigDict

from facejax.cli.experiment import main
from facejax.detection.align import head_crop
from facejax.preference.faces import list_faces, prepare_faces
from facejax.preference.features import default_features
from facejax.preference.inputs import load_study
from facejax.preference.ranker import save_ranker
from facejax.preference.study import summarise
from facejax.progress import track
from facejax.reports.preference import write_report
from facejax.training.run import Run, configure

PRESETS: dict[str, dict[str, object]] = {"default": {}, "study": {"features": "fc6", "method": "svm", "prior": False}}


def get_config(preset: str = "default") -> ConfigDict:
    defaults = {
        "data": "demo",
        "aligned": False,
        "choices": "",
        "numbering": "",  # If the choices' face numbers are ambiguous: from-0, from-1 or file-names.
        "draws": 5,  # Of held-out faces, for one person's choices.
        "prior_ratings": "",  # Other people's ratings, to start that person from ...
        "prior_data": "",  # ... and the faces that they rated, if those are not `data`.
        "ratings": "",
        "first_rater": 0,  # The saved model is this rater's.
        "raters": 60,
        "pairs": 2000,  # Derived from each rater's scores.
        "prior": True,  # Start each rater from the table's other raters.
        "active": 0,  # Above 0, compare this many chosen questions with twice as many random ones.
        "features": "",  # dlib-layers (pixels for the demo); or fc6, fc7, dlib, a run's folder.
        "weights": "",  # For fc6 and fc7: VGG-Face's .mat, or a safetensors file. Default: ImageNet's.
        "method": "logistic",  # Or svm, rbf, siamese.
        "cost": 0.0,  # C. At 0 it is cross-validated over faces.
        "siamese": {
            "steps": 60,
            "batch_size": 8,
            "hidden": 64,
            "learning_rate": 1e-3,
            "network_learning_rate": 3e-6,
            "augmentation": 0.3,
        },
        "test_share": 0.2,
        "curve": True,
        "seed": 0,
    }
    return configure(defaults, PRESETS[preset])


def recipe(run: Run) -> str:
    config = run.config
    study, tastes = load_study(run)
    results = summarise(
        [
            study.measure(taste, n, run.stage(f"draw-{n}"))
            for n, taste in track(tastes.items(), "Measuring", len(tastes))
        ]
    )
    results["simulated"] = not (config.choices or config.ratings)

    taste, everyone = next(iter(tastes.values())), np.ones(len(study.faces), bool)
    ranker = study.fit(
        taste,
        taste.choices_among(everyone, config.pairs, np.random.default_rng(config.seed)),
        everyone,
        run.stage("final"),
    )
    save_ranker(ranker, run.folder / "model", config.features or default_features(config.data), config.weights)
    shown = prepare_faces(list_faces(config.data), head_crop(160, 128), config.aligned)
    write_report(run, shown, ranker.scores_of(study.embeddings_for(ranker)[: len(shown)]), results)
    run.write_results(results)
    return (
        ("The rater is simulated, not a person. " if results["simulated"] else "")
        + f"Accuracy {results['accuracy']:.1%} ± {results['standard_error']:.1%} on faces never seen "
        + f"(4:1 pair split {results['pair_split'][0]:.1%}; win rate alone there {results['win_rate_baseline'][0]:.1%})"
    )


if __name__ == "__main__":
    main("preference", __doc__, get_config, PRESETS, recipe)
