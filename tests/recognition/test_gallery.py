import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from subprocess import PIPE

import numpy as np
import pytest

import facejax
from facejax import FacejaxError, Gallery, PhotoError
from facejax.recognition.pretrained import _DLIB_SIGNS


@pytest.fixture
def gallery(tmp_path):
    return Gallery(tmp_path / "g.db", "dlib")


def vectors(rng, count):
    """Far apart, but within the cone that dlib's embeddings lie in."""
    x = rng.normal(_DLIB_SIGNS, size=(count, 128)).astype(np.float32)
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def test_search_is_exact_across_blocks(gallery, rng):
    stored, probes = vectors(rng, 9000), vectors(rng, 5)
    gallery.add_embeddings(list(map(str, range(9000))), stored)
    matches = gallery.search(np.r_[stored[[0, 8999]], probes])
    assert [match.name for match in matches] == ["0", "8999", *[None] * 5]
    np.testing.assert_allclose([match.distance for match in matches[2:]], 1 - (probes @ stored.T).max(1), atol=1e-5)


def test_a_photograph_twice_replaced_or_deleted(gallery, orl, tmp_path):
    photo = shutil.copy(orl / "s5" / "1.pgm", tmp_path / "me.pgm")
    assert gallery.enroll([photo, orl / "s5" / "1.pgm", photo], "Ada", aligned=True).already == 2
    with pytest.raises(PhotoError, match="already enrolled as Ada"):
        gallery.enroll(photo, "Bo", aligned=True)
    assert gallery.identify(orl / "s5" / "1.pgm", aligned=True)[0].name == "Ada"

    gallery.enroll(shutil.copy(orl / "s14" / "1.pgm", photo), "Ada", aligned=True)
    photo.unlink()
    assert gallery.people() == {"Ada": 1}
    assert [gallery.identify(orl / name / "1.pgm", aligned=True)[0].name for name in ("s5", "s14")] == [None, "Ada"]


def test_subfolders_give_the_names_and_a_bad_file_loses_nothing(gallery, orl, tmp_path):
    for person, name in (("s1", "<b>x"), ("s2", "=1+1'; --")):
        shutil.copytree(orl / person, tmp_path / "people" / name)
    (tmp_path / "people" / "<b>x" / "cut.jpg").write_bytes(b"\xff\xd8")
    with pytest.raises(PhotoError, match=r"cut\.jpg"):
        gallery.enroll(tmp_path / "people", aligned=True)
    assert gallery.people() == {"<b>x": 10, "=1+1'; --": 10}
    with pytest.raises(FacejaxError, match="whose photograph"):
        gallery.enroll(orl / "s3", aligned=True)


def test_forgetting_erases_the_bytes(gallery, rng, tmp_path):
    stored = vectors(rng, 600)
    gallery.add_embeddings(["Forgotten Person", "Kept"] * 300, stored)
    assert gallery.search(stored[:1])[0].name == "Forgotten Person"
    assert Gallery(tmp_path / "g.db").forget("Forgotten Person") == 300
    (file,) = tmp_path.iterdir()
    data = file.read_bytes()
    assert b"Forgotten" not in data
    assert [row.tobytes()[:32] in data for row in stored] == [False, True] * 300
    assert file.stat().st_mode & 0o077 == 0
    assert gallery.search(stored[:1])[0].name is None
    with pytest.raises(FacejaxError, match="nobody"):
        gallery.forget("Forgotten Person")


def test_another_model_is_refused(gallery, rng, finished_run, orl, tmp_path):
    gallery.add_embeddings(["Ada"], vectors(rng, 1))
    with pytest.raises(FacejaxError, match=r"made with the model dlib .* not .*eigenfaces"):
        Gallery(tmp_path / "g.db", finished_run("eigenfaces")).identify(orl / "s1" / "1.pgm")


def test_other_files_are_left_alone(rng, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(b"\xff\xd8" * 999)
    with closing(sqlite3.connect(tmp_path / "notes.db")) as database:
        database.execute("CREATE TABLE notes (text)")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(FacejaxError, match="not a"):
            Gallery(path, "dlib").add_embeddings(["Ada"], vectors(rng, 1))
        assert path.read_bytes() == before
    with pytest.raises(FacejaxError, match="no such gallery"):
        Gallery(tmp_path / "typo.db").people()
    assert not (tmp_path / "typo.db").exists()


def test_four_processes_enrolling_at_once_keep_every_face(gallery, tmp_path):
    script = """if True:
        import sys, pathlib, numpy
        from facejax.recognition.gallery_file import Entry, GalleryFile
        for number in range(25):
            entry = Entry(sys.argv[2], f"{sys.argv[2]}{number}".encode(), None, numpy.ones(4))
            GalleryFile(pathlib.Path(sys.argv[1])).add([entry], "model", "fingerprint")
    """
    writers = [subprocess.Popen([sys.executable, "-c", script, tmp_path / "g.db", name]) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert gallery.people() == dict.fromkeys("abcd", 25)


def test_calibrating_keeps_the_gallery_usable(gallery, orl, tmp_path):
    for person in range(1, 7):
        shutil.copytree(orl / f"s{person}", tmp_path / "people" / f"s{person}")
    gallery.enroll(orl / "s5" / "1.pgm", "Ada", aligned=True)
    own = facejax.calibrate(tmp_path / "people", "dlib", aligned=True)
    assert own.threshold != gallery.model.threshold
    assert Gallery(tmp_path / "g.db", own).identify(orl / "s5" / "5.pgm", aligned=True)[0].name == "Ada"


def test_one_person_in_any_spelling(gallery, rng, orl):
    stored = vectors(rng, 3)
    gallery.add_embeddings(["Ada Lovelace", "Bo", "ada_lovelace"], stored)
    assert gallery.enroll(orl / "s1" / "1.pgm", "ADA  LOVELACE", aligned=True).added == 1
    assert gallery.enroll(orl / "s1" / "1.pgm", "ada lovelace", aligned=True).already == 1
    assert gallery.people() == {"Ada Lovelace": 3, "Bo": 1}
    assert gallery.search(stored[2:])[0].name == "Ada Lovelace"
    assert gallery.forget("Ada_lovelace") == 3
    assert gallery.people() == {"Bo": 1}


def test_one_embedding_under_two_names_is_refused_and_nothing_is_added(gallery, rng):
    stored = vectors(rng, 3)
    gallery.add_embeddings(["Ada"], stored[:1])
    for names, rows in ((["Bo", "Cy"], [1, 1]), (["Bo", "Cy"], [2, 0])):
        with pytest.raises(FacejaxError, match=r"both (Bo|Ada) and Cy"):
            gallery.add_embeddings(names, stored[rows])
    with pytest.raises(FacejaxError, match="a name for each"):
        gallery.add_embeddings("Bo", stored[1:])
    assert gallery.people() == {"Ada": 1}


def test_a_gallery_cut_short_is_refused_and_never_says_unknown(gallery, rng, orl, tmp_path):
    gallery.add_embeddings(list("abcdefghij"), vectors(rng, 10))
    whole = (tmp_path / "g.db").read_bytes()
    for length in (0, 1, 100, len(whole) // 2):
        (tmp_path / "g.db").write_bytes(whole[:length])
        for opened in (gallery, Gallery(tmp_path / "g.db")):
            for ask in (opened.people, lambda one=opened: one.identify(orl / "s1" / "1.pgm", aligned=True)):
                with pytest.raises(FacejaxError, match=r"g\.db"):
                    ask()


def test_a_locked_gallery_says_that_it_waits_and_ctrl_c_ends_that(gallery, rng, tmp_path):
    gallery.add_embeddings(["Ada"], vectors(rng, 1))
    script = "import signal, facejax.cli.main as m; signal.signal(2, signal.default_int_handler); m.run()"
    command = [sys.executable, "-c", script, "people", tmp_path / "g.db"]
    with closing(sqlite3.connect(tmp_path / "g.db", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        stopped, patient = (subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True) for _ in range(2))
        assert all("Waiting for another process" in one.stderr.readline() for one in (stopped, patient))
        stopped.send_signal(signal.SIGINT)
        assert (stopped.communicate(timeout=30)[1], stopped.returncode) == ("Interrupted.\n", 130)
    assert patient.communicate(timeout=30)[0].split() == ["1", "Ada"]
