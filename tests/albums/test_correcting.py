"""Choosing, listing, renaming and removing a gallery's faces; candidates and their chances; and use in a service."""

import csv
import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import beta

import facejax
from facejax.cli.main import main
from facejax.recognition.calibration import calibration_from

ORL = {"aligned": "orl"}


@pytest.fixture
def gallery(orl, tmp_path):
    gallery = facejax.Gallery(tmp_path / "g.db", "dlib")
    for name, person in {"Ada": 2, "Bo": 6, "=1+1": 22}.items():
        assert not gallery.enroll([orl / f"s{person}" / f"{n}.pgm" for n in (1, 2)], name, **ORL).doubts
    return gallery


def test_an_open_gallery_sees_renaming_merging_and_removing(gallery, orl, run):
    def name():
        return gallery.identify(orl / "s2" / "3.pgm", **ORL)[0].name

    assert name() == "Ada"
    run("rename", "g.db", "ada", "Zoë King")
    assert name() == "Zoë King" and b"Ada" not in Path("g.db").read_bytes()
    run("rename", "g.db", "Zoë_King", "BO")
    assert name() == "BO" and gallery.people() == {"=1+1": 2, "BO": 4}
    assert "has no face of '=1+1' from" in run("forget", "g.db", "=1+1", "--photo", orl / "s2/1.pgm", status=2)[1]
    erased = gallery.photos("bo")[0].vector.tobytes()
    for number in (1, 2):
        run("forget", "g.db", "--photo", orl / "s2" / f"{number}.pgm")
    assert name() is None and erased not in Path("g.db").read_bytes()
    assert [Path(line["path"]) for line in run("people", "g.db", "Bo", "--json")[0]] == sorted(orl.glob("s6/[12].pgm"))
    for wrong in (["forget"], ["forget", ""], ["rename", "Cy", "Di"], ["rename", "Bo", " "], ["people", "Cy"]):
        run(wrong[0], "g.db", *wrong[1:], status=2)
    assert gallery.people() == {"=1+1": 2, "BO": 2}


def test_a_face_under_the_wrong_name_is_pointed_out(gallery, orl, run):
    _, err = run(
        "enroll", "g.db", orl / "s6/3.pgm", orl / "s33/1.pgm", orl / "s2/3.pgm", "--name=Ada", "--template=orl"
    )
    assert [line.partition("pgm: ")[2] for line in err.splitlines()] == [
        "enrolled as Ada, but it looks like Bo",
        "enrolled as Ada, but it does not look like their other photographs",
    ]


def test_each_face_of_a_group_is_enrolled_and_moves_to_another_model(run, lfw):
    people = ("Abel_Pacheco", "Aaron_Sorkin")
    Image.fromarray(np.hstack([Image.open(lfw(name, 2)) for name in people])).save("two.png")
    assert "choose one with --face" in run("enroll", "g.db", "two.png", "--name=Abel", status=2)[1]
    assert "none is number 3" in run("enroll", "g.db", "two.png", "--name=Abel", "--face=3", status=2)[1]
    for number, name in enumerate(people, 1):
        run("enroll", "g.db", "two.png", "--name", name, "--face", number)
    assert "already enrolled as Abel" in run("enroll", "g.db", "two.png", "--name=Cy", "--face=1", status=2)[1]
    run("reembed", "g.db", "--model=dlib", "-o", "new.db")
    for path in ("g.db", "new.db"):
        assert [facejax.Gallery(path).identify(lfw(name, 1))[0].name for name in people] == list(people)
    Image.new("RGB", (99, 99)).save("lawn.png")
    assert run("identify", "g.db", "lawn.png", "--json")[0] == [{"path": "lawn.png", "faces": []}]


def test_candidates_are_the_nearest_people_and_the_table_is_inert(gallery, orl, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    probe = shutil.copy(orl / "s22" / "3.pgm", "@a;=b.pgm")
    (match,) = gallery.identify(probe, top=5, **ORL)
    vector = facejax.embed(probe, "dlib", **ORL)
    expected = {name: min(1 - face.vector @ vector for face in gallery.photos(name)) for name in gallery.people()}
    assert [one.name for one in match.candidates] == sorted(expected, key=expected.get)
    assert {one.name: one.distance for one in match.candidates} == pytest.approx(expected, abs=1e-5)
    assert match.candidates[0].chance < 0.001 and match.candidates[1].chance > 0.1
    assert facejax.verify(probe, orl / "s22/1.pgm", "dlib", **ORL).chance < 0.001

    assert main(["identify", "g.db", probe, "--template=orl", "--top=9", "--csv"]) == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (row["path"], row["name"], row["candidate_1"]) == ("'@a;'=b.pgm", "'=1+1", "'=1+1")
    assert float(row["chance_3"]) == match.candidates[2].chance and "chance_4" not in row


@pytest.mark.parametrize("comparisons", [1, 100])
def test_chances_are_those_of_a_known_distribution(rng, comparisons):
    strangers = beta(8, 8)
    distances = np.r_[strangers.rvs(10**6, random_state=rng), rng.uniform(0, 0.1, 100)]
    calibration = calibration_from(distances, np.arange(len(distances)) >= 10**6, 10**6, 0.0)
    for chance in (0.1, 0.01, 0.001):
        distance = strangers.ppf(1 - (1 - chance) ** (1 / comparisons))
        assert 0.6 < calibration.chance(distance, 1, 1, comparisons) / chance < 1.6


@given(st.floats(0, 2), st.floats(0, 1), st.floats(0, 1))
def test_a_poorer_or_farther_pair_is_never_surer(distance, quality, factor):
    chance = facejax.load_model("dlib").thresholds.chance
    assert (
        0 <= chance(distance * factor, 1, 1) <= chance(distance, 1, quality) <= chance(distance, quality, quality) <= 1
    )


def test_threads_share_a_gallery(lfw, tmp_path):
    people = ["Colin_Powell", "Serena_Williams", "Hugo_Chavez", "Tony_Blair"]
    gallery = facejax.Gallery(tmp_path / "g.db")

    def work(person):
        gallery.enroll(lfw(person, 11), person)
        return gallery.identify(lfw(person, 12))[0].name, facejax.embed(lfw(person, 12)).tobytes()

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, people * 4))
    assert results == [(person, facejax.embed(lfw(person, 12)).tobytes()) for person in people] * 4
    assert gallery.people() == dict.fromkeys(sorted(people), 1)


def test_nothing_is_compiled_after_warming_up(lfw, tmp_path, caplog):
    gallery = facejax.Gallery(tmp_path / "g.db")
    gallery.enroll(lfw("Colin_Powell", 11), "Colin")
    jax.clear_caches()
    gallery.warm_up()
    frame = cv2.imread(str(lfw("Colin_Powell", 12)))
    with jax.log_compiles():
        assert len(gallery.identify(facejax.from_bgr(np.hstack([frame] * 3)))) >= 3
        assert facejax.verify(facejax.from_bgr(frame), lfw("Colin_Powell", 12)).distance < 0.01
    assert "Compiling" not in caplog.text
