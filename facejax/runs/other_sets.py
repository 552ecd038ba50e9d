"""The sets in a config's `also_test`, which a finished model is tested on beside its own test pairs."""

from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from facejax.data.sources import open_test_set
from facejax.data.splits import pair_list
from facejax.evaluation.protocols import evaluate
from facejax.recognition.embedder import Embedder


def people_in_other_sets(config: ConfigDict) -> set[str]:
    """Who must not be trained on. Reading the lists also finds a mistake in them before the training, not after."""
    tested = set()
    for data, pairs in map(_data_and_pairs, config.get("also_test", ())):
        source = open_test_set(data, pairs)
        people = [photo.person for photo in source.photos]
        read, reserved = pair_list(source, pairs)
        listed = read([photo.name for photo in source.photos], people).indices if read else slice(None)
        tested |= reserved | set(np.array(people)[listed].flat)
    return tested


def evaluate_other_sets(config: ConfigDict, model: Embedder) -> dict[str, Any]:
    """What to add to the run's results: under `other_sets`, each one's figures from `evaluate`."""
    results = {
        entry: evaluate(*_data_and_pairs(entry), model, detector=config.detector or None, seed=config.split_seed)
        for entry in config.also_test
    }
    return {"other_sets": results} if results else {}


def _data_and_pairs(entry: str) -> tuple[str, str | None]:
    data, sign, pairs = entry.rpartition("=")
    return (data, pairs) if sign and not Path(entry).expanduser().exists() else (entry, None)
