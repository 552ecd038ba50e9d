"""Poor faces never make a wrong match, and those that can be recognised still are."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.covariance import empirical_covariance

import facejax
from facejax.data import damage
from facejax.detection.align import resize
from facejax.detection.appearance import appearance
from facejax.recognition.flaws import _RIDGE, _discriminants
from facejax.recognition.gallery_file import Faces
from facejax.recognition.naming import Match, each_name_once, name_faces
from facejax.recognition.quality import Rule

ORL = np.array(facejax.crop_template("orl").landmarks)
BLUR = partial(damage.blurred, sigma=0.2)
DLIB = np.array(facejax.crop_template("dlib").landmarks)
shares = st.floats(0, 1)


@pytest.fixture
def crop(orl, monkeypatch):
    """An ORL face in dlib's framing, after any damage."""
    monkeypatch.setattr("facejax.detection.stream.check_framing", lambda *_: None)  # It needs the detector's file.

    def crop(person, number=1, harm=lambda image, landmarks, rng: image):
        file = orl / f"s{person}" / f"{number}.pgm"
        (photo,) = facejax.align_photos([file], facejax.crop_template("dlib"), aligned="orl")
        return np.ascontiguousarray(harm(photo.crops[0], DLIB, np.random.default_rng(0)))

    return crop


@pytest.mark.parametrize(
    ("harm", "flaw"),
    [
        (BLUR, "blurred"),
        (partial(damage.shaken, length=0.5, degrees=0), "blurred"),
        (damage.doubled, "blurred"),
        (partial(damage.exposed, gain=0.05), "too dark"),
        (partial(damage.exposed, gain=3), "overexposed"),
        (partial(damage.exposed, noise=90), "noisy"),
        (partial(damage.faded, contrast=0.05), "blank or faded"),
        (damage.masked, "partly hidden"),
        (damage.in_sunglasses, "partly hidden"),
    ],
)
def test_the_pixels_name_the_flaw(orl, rng, harm, flaw):
    for person in ("s1", "s12", "s33"):
        image = facejax.read_image(orl / person / "1.pgm")
        assert appearance(image, ORL) == (1, None)
        quality = appearance(harm(image, ORL, rng), ORL)
        assert quality.flaw == flaw and quality.value < 0.8
    assert appearance(resize(image, 19, 15), ORL / 6).flaw == "too small"


@given(shares, shares, shares, shares)
def test_a_poorer_face_never_matches_more(distance, first, second, factor):
    rule = Rule(0.6)
    assert rule.matches(distance, first * factor, second) <= rule.matches(distance, first, second)
    assert rule.matches(distance, first, second) == rule.matches(distance, second, first)
    assert rule.matches(distance, 1, second) == (distance <= 0.6)
    assert not (rule.matches(distance, first, second) and rule.undecided(distance, first, second))
    assert not rule.undecided(distance, 1, 1)
    assert Rule(-0.5).matches(-distance, first, second) <= (-distance <= -0.5)  # A learned score, with no known floor.


@pytest.mark.parametrize("faces", [10, 200])
def test_the_discriminants_are_fishers(rng, faces):
    good, shifts = rng.normal(size=(faces, 30)) * rng.uniform(0.1, 3, 30), rng.normal(size=(4, 30))
    covariance = empirical_covariance(good)
    ridge = _RIDGE * np.trace(covariance) / min(good.shape)
    expected = ridge * np.linalg.solve(covariance + ridge * np.eye(30), shifts.T).T
    np.testing.assert_allclose(_discriminants(good, shifts), expected, atol=1e-8)


def test_two_blurred_strangers_are_not_one_person(crop, run, tmp_path):
    for person in (1, 2):
        Image.fromarray(crop(person, 1, BLUR)).save(tmp_path / f"{person}.png")
    (line,), _ = run("verify", "1.png", "2.png", "--aligned", "--model=dlib", "--json", status=2)
    assert line["same"] is None and line["distance"] < line["threshold"]
    assert line["reason"] == "1.png: the face is blurred; 2.png: the face is blurred"
    assert not facejax.verify("1.png", "2.png", "dlib", aligned=True)


def test_a_poor_face_is_still_recognised_beside_a_good_one(crop, tmp_path):
    soft = crop(5, 5, partial(damage.blurred, sigma=0.07))
    verdict = facejax.verify(crop(5), soft, "dlib", aligned=True)
    assert verdict.same and verdict.qualities[1] < 0.8
    gallery = facejax.Gallery(tmp_path / "g.db", "dlib")
    gallery.enroll(crop(5), "Ada", aligned=True)
    (match,) = gallery.identify(soft, aligned=True)
    assert (match.name, match.flaw) == ("Ada", "blurred")


def test_images_without_a_face_are_not_taken_for_crops(real, rng, tmp_path):
    blank, wall = np.full((150, 150, 3), 255, np.uint8), rng.integers(178, 182, (150, 150, 3), np.uint8)
    assert facejax.verify(blank, wall, "dlib", aligned=True).same is None
    with pytest.raises(facejax.PhotoError, match="blank or faded, so strangers would match it"):
        facejax.Gallery(tmp_path / "g.db", "dlib").enroll(wall, "Ada", aligned=True)


def test_a_poor_face_in_a_gallery_of_format_1_names_nobody(crop, tmp_path):
    strangers = [crop(person, 1, BLUR) for person in range(2, 22)]
    gallery = facejax.Gallery(tmp_path / "g.db", "dlib")
    gallery.add_embeddings(["Ada"], facejax.embed([crop(1, 1, BLUR)], "dlib", aligned=True))
    with closing(sqlite3.connect(tmp_path / "g.db")) as database:
        database.executescript("ALTER TABLE faces DROP COLUMN quality; PRAGMA user_version = 1")
    matches = [match for (match,) in gallery.identify_each(strangers, aligned=True)]
    assert sum(match.distance < gallery.model.thresholds.gallery_threshold(1) for match in matches) > 10
    matches += gallery.search(facejax.embed(strangers, "dlib", aligned=True))
    assert {match.name for match in matches} == {None}


def test_embeddings_bring_their_qualities_to_a_gallery(crop, tmp_path):
    plain = facejax.load_model("dlib")
    plain = replace(plain, calibration=replace(plain.calibration, flaws=None))  # It sees no flaw in an embedding.
    ada, *others = (facejax.faces(crop(person, 1, BLUR), plain, aligned=True)[0] for person in range(1, 12))
    gallery = facejax.Gallery(tmp_path / "g.db", plain)
    gallery.add_embeddings(["Ada"], [ada.embedding], qualities=[ada.quality])
    matches = gallery.search([face.embedding for face in others], qualities=[face.quality for face in others])
    assert {match.name for match in matches} == {None} and min(match.distance for match in matches) < 0.05
    with pytest.raises(facejax.FacejaxError, match="a quality from 0 to 1 for each"):
        gallery.search([ada.embedding], qualities=[2])


def test_evaluating_drops_no_pair_and_counts_the_unanswered(crop, tmp_path):
    for person in range(1, 5):
        (tmp_path / f"p{person}").mkdir()
        for number in range(1, 5):
            harm = partial(damage.exposed, gain=0.02 if person == 1 else 1)
            Image.fromarray(crop(person, number, harm)).save(tmp_path / f"p{person}" / f"{number}.png")
    lines = [f"p{a} {i} {j}" for a in range(1, 5) for i, j in ((1, 2), (3, 4), (1, 3))]
    lines += [f"p{a} {i} p{a % 4 + 1} {i}" for a in range(1, 5) for i in (1, 2, 3)]
    paths = [line.split() for line in lines]
    rows = [(f"{x[0]}/{x[1]}.png", f"{x[0] if len(x) == 3 else x[2]}/{x[-1]}.png", int(len(x) == 3)) for x in paths]
    (tmp_path / "pairs.csv").write_text("".join(f"{a},{b},{same}\n" for a, b, same in rows))
    results = facejax.evaluate(tmp_path, tmp_path / "pairs.csv", "dlib", aligned=True)
    verdicts = [facejax.verify(tmp_path / a, tmp_path / b, "dlib", aligned=True) for a, b, _ in rows]
    assert results["pairs"] == 24
    assert results["unanswered"] == sum(verdict.same is None for verdict in verdicts) >= 9


def test_a_name_goes_to_the_best_face_and_to_its_mirror_image_but_not_to_look_alikes():
    model = facejax.load_model("dlib")
    model = replace(model, calibration=replace(model.calibration, flaws=None))
    axes = np.eye(128, dtype=np.float32)

    def at(distance, axis):
        return (1 - distance) * axes[0] + np.sqrt(1 - (1 - distance) ** 2) * axes[axis]

    faces = np.array([at(0.07, 1), at(0.06, 2), at(0.07, 3), at(0.061, 2)], np.float32)
    found = name_faces(model, Faces(["Ada"], axes[:1], np.ones(1)), faces, model.judge(faces), 0.01)
    assert [match.name for match in found] == ["Ada"] * 4
    assert [match.name for match in each_name_once(model, found, faces, 1, 0.01)] == [None, "Ada", None, "Ada"]
    assert each_name_once(model, [Match(None, 0.3)] * 2, faces[:2], 1, 0.01) == [Match(None, 0.3)] * 2


def test_a_collage_shows_one_person_twice(lfw, tmp_path):
    gallery = facejax.Gallery(tmp_path / "g.db")
    gallery.enroll(lfw("Yao_Ming", 1), "Yao")
    collage = np.concatenate([facejax.read_image(lfw("Yao_Ming", number)) for number in (2, 4)], 1)
    assert [match.name for match in gallery.identify(collage)[:2]] == ["Yao", "Yao"]


@pytest.mark.parametrize("model", ["sface", "dlib"])
def test_poor_photographs_of_two_people(real, model):
    cases = real.parent / "cases"
    for kind, answers in {"sideways": [False], "tilted": [False], "blurred": [None], "dark": [None, False]}.items():
        assert facejax.verify(cases / f"{kind}-a.jpg", cases / f"{kind}-b.jpg", model).same in answers
    assert not facejax.verify(cases / "tiny-a.jpg", cases / "tiny-b.jpg", model)
    assert not facejax.verify(cases / "crop-a.jpg", cases / "crop-b.jpg", model, aligned=True)


def test_a_photograph_is_refused_as_a_crop_and_a_larger_crop_is_not(lfw):
    photo = lfw("AJ_Cook", 1)
    with pytest.raises(facejax.PhotoError, match="not a crop"):
        facejax.verify(photo, photo, aligned=True)
    with pytest.raises(facejax.PhotoError, match="not a crop"):
        facejax.embed(resize(facejax.read_image(photo), 112, 112), aligned=True)
    (large,) = facejax.align_photos([photo], facejax.crop_template("arcface", (224, 224)))
    assert facejax.embed(large.crops[0], aligned=True) @ facejax.embed(photo) > 0.98


def test_calibrating_on_many_people_learns_a_models_flaws(finished_run, orl, tmp_path):
    start = facejax.load_model(finished_run("eigenfaces"))
    faces = facejax.face_set(orl, crop=start.crop, aligned=True)
    calibrated = start.calibrated(replace(faces[:300], people=(np.arange(300) // 2).astype(str)))  # As 150 people.
    model = facejax.load_model(facejax.save_model(calibrated, tmp_path / "model").name)
    assert model.calibration == calibrated.calibration
    others = faces[300:].pixels()
    upright, upside_down = (model.judge(model.embed_crops(crops)) for crops in (others, others[:, ::-1, ::-1]))
    assert np.median([quality.value for quality in upright]) > 0.95
    assert np.median([quality.value for quality in upside_down]) < 0.75
