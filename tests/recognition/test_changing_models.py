"""Stored embeddings, when the model changes."""

import shutil

import numpy as np
import pytest

import facejax
from facejax import FacejaxError, Gallery


def test_reembedding_moves_what_it_can_and_lists_the_rest(run, orl, finished_run, tmp_path):
    for person in ("s5", "s6", "s7", "s8"):
        run(
            "enroll",
            "old.db",
            shutil.copy(orl / person / "1.pgm", f"{person}.pgm"),
            "--name",
            person,
            "--aligned",
            "--model=dlib",
        )
    Gallery("old.db").enroll(facejax.read_image(orl / "s9" / "1.pgm"), "s9", aligned=True)
    (tmp_path / "s7.pgm").unlink()
    shutil.copy(orl / "s14" / "1.pgm", "s8.pgm")  # Somebody else, who must not become s8.
    before = (tmp_path / "old.db").read_bytes()

    command = ("reembed", "old.db", "--model", finished_run("eigenfaces"), "--aligned", "-o", "new.db")
    (report,), _ = run(*command, "--json", status=2)
    reasons = {face["name"]: face["reason"] for face in report["left_behind"]}
    assert report["moved"] == 2 and len(reasons) == 3
    assert "s7.pgm" in reasons["s7"] and "changed" in reasons["s8"] and "file" in reasons["s9"]
    assert (tmp_path / "old.db").read_bytes() == before
    assert (tmp_path / "new.db").stat().st_mode & 0o077 == 0
    new = Gallery("new.db")
    assert new.people() == {"s5": 1, "s6": 1}
    assert new.model.fingerprint == facejax.load_model(finished_run("eigenfaces")).fingerprint
    assert new.identify(orl / "s5" / "5.pgm", aligned=True, false_accept_rate=0.1)[0].name == "s5"
    assert "already exists" in run(*command, status=2)[1]


def test_reembedding_nothing_writes_nothing(run, orl, tmp_path):
    Gallery("old.db").enroll(facejax.read_image(orl / "s9" / "1.pgm"), "s9", aligned=True)
    assert "none of the gallery's 1 faces" in run("reembed", "old.db", "-o", "new.db", status=2)[1]
    assert [path.name for path in tmp_path.iterdir()] == ["old.db"]


def test_a_file_of_embeddings_opens_only_for_its_model(run, orl, finished_run):
    run("embed", orl / "s1", "--model", "dlib", "--aligned", "-o", "faces.npz")
    assert facejax.load_embeddings("faces.npz", "dlib")["embeddings"].shape == (10, 128)
    with pytest.raises(FacejaxError, match=r"made with dlib .* not .*eigenfaces"):
        facejax.load_embeddings("faces.npz", finished_run("eigenfaces"))
    np.savez("other.npz", embeddings=np.ones((1, 128)))
    with pytest.raises(FacejaxError, match="not written by"):
        facejax.load_embeddings("other.npz")


@pytest.mark.parametrize(("own", "other"), [("dlib", "sface"), ("sface", "dlib")])
def test_a_gallery_refuses_the_other_pretrained_models_bare_vectors(real, lfw, tmp_path, own, other):
    photo = lfw("Zico", 1)
    Gallery(tmp_path / "g.db", own).enroll(photo, "Zico")
    gallery = Gallery(tmp_path / "g.db")
    assert gallery.model.name == own
    assert gallery.search(facejax.embed([photo], own))[0].name == "Zico"
    for use in (gallery.search, lambda vectors: gallery.add_embeddings(["Zico"], vectors)):
        with pytest.raises(FacejaxError, match="dlib"):
            use(facejax.embed([photo], other))
