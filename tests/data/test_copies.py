"""A photograph that stands twice is counted once."""

import io
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import facejax
from facejax.data.copies import find_originals
from facejax.data.faceset import prepare
from facejax.data.sources import open_source
from facejax.data.splits import split_people
from facejax.detection.align import head_crop
from facejax.detection.stream import signature
from facejax.preference.faces import list_faces, parents, prepare_faces

CROP = head_crop(28, 23, precut=True)


def resaved(path, scale=1.0):
    image, file = Image.open(path), io.BytesIO()
    image.resize((round(scale * image.width), round(scale * image.height))).save(file, "JPEG", quality=75)
    return file.getvalue()


@pytest.fixture
def sets(orl, tmp_path):
    """Twelve people, and the same with a recompressed copy of each photograph."""
    for person in range(1, 13):
        for name in ("clean", "doubled"):
            (tmp_path / name / f"s{person}").mkdir(parents=True)
            for number in range(1, 5):
                shutil.copy(orl / f"s{person}" / f"{number}.pgm", tmp_path / name / f"s{person}")
    for path in list((tmp_path / "doubled").glob("*/*")):
        path.with_name(f"copy of {path.stem}.jpg").write_bytes(resaved(path))
    return tmp_path / "clean", tmp_path / "doubled"


def test_resized_and_recompressed_copies_are_found_and_nothing_else(orl):
    paths = sorted(orl.glob("*/*"))
    images = [*paths, *(resaved(path, 2) for path in paths)]
    dark = [facejax.read_image(path) // 64 for path in paths[:40]]
    signatures = np.array([signature(facejax.read_image(image)) for image in images + dark])
    assert find_originals(signatures).tolist() == [*range(400), *range(400), *range(800, 840)]


@given(st.lists(st.integers(0, 9), max_size=40))
def test_each_copy_leads_to_the_first(pictures):
    rng = np.random.default_rng(0)
    signatures = rng.integers(250, size=(10, 16, 16))[pictures] + rng.integers(3, size=(len(pictures), 16, 16))
    assert find_originals(signatures.astype(np.uint8)).tolist() == [pictures.index(one) for one in pictures]


def test_evaluating_and_calibrating_give_the_clean_sets_figures(sets, finished_run, capsys):
    options = {"model": finished_run("eigenfaces"), "aligned": True}
    for measure in (
        lambda data: facejax.evaluate(data, **options),
        lambda data: facejax.evaluate_identification(data, 6, **options),
        lambda data: facejax.calibrate(data, **options).threshold,
    ):
        assert measure(sets[1]) == pytest.approx(measure(sets[0]))
        assert capsys.readouterr().err.count("is a copy of") == 48


def test_an_experiment_gives_the_clean_sets_figure(sets, experiment, tmp_path):
    for data in sets:
        experiment("eigenfaces", f"--workdir=run-{data.name}", f"data={data}", "aligned=true", "crop=28,23")
    clean, doubled = (json.loads((tmp_path / f"run-{data.name}" / "results.json").read_text()) for data in sets)
    assert doubled["rank_1_by_components"] == clean["rank_1_by_components"]
    assert clean["rank_1_by_components"]["1"] < 0.9


def test_a_listed_pair_of_copies_is_not_counted(sets, finished_run, tmp_path, capsys):
    rows = [f"s{p}/1.pgm,s{p}/2.pgm,1\ns{p}/1.pgm,s{p + 1}/1.pgm,0\n" for p in range(1, 6)]
    rows += ["s1/1.pgm,s1/copy of 1.jpg,1\n", "s2/2.pgm,s2/copy of 1.jpg,1\n", "s3/1.pgm,s3/1.pgm,1\n"]
    (tmp_path / "pairs.csv").write_text("".join(rows))
    assert facejax.evaluate(sets[1], tmp_path / "pairs.csv", finished_run("eigenfaces"), aligned=True)["pairs"] == 10
    assert capsys.readouterr().err.count("Not counted as a pair") == 3


def test_no_photograph_is_on_both_sides_of_a_split(sets, tmp_path):
    for person in (1, 2, 3):  # The same people, under other names.
        shutil.copytree(sets[0] / f"s{person}", tmp_path / "other" / f"t{person}")
        shutil.copytree(sets[0] / f"s{person + 3}", sets[1] / f"u{person}")
    faces, other = (prepare(open_source(data).photos, CROP, aligned=True) for data in (sets[1], tmp_path / "other"))
    for evaluation in (None, other):
        split = split_people(faces, test_share=0.25, validation_share=0.2, seed=0, evaluation=evaluation)
        people = [person for part in (split.train, split.validation, split.test) for person in part.people]
        assert len(people) == 48 and len(set(people)) == 12


def test_a_face_and_its_copy_are_held_out_together(orl, tmp_path):
    for name, source in (("a", "s1"), ("b", "s2"), ("c", "s1")):
        shutil.copy(orl / source / "1.pgm", tmp_path / f"{name}.pgm")
    assert parents(prepare_faces(list_faces(tmp_path), CROP, aligned=True))[:, 0].tolist() == [0, 1, 0]
