"""Photographs as people have them, through the commands, an experiment and Python."""

import json
import shutil
from itertools import product

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageCms

import facejax
from facejax.cli.main import main
from facejax.data.sources import open_source
from facejax.home import home
from facejax.io.folders import list_images

UNDONE = {  # What a camera stores, for each EXIF orientation.
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def save_every_way(image, folder):
    """One photograph in every orientation, mode and format that can be written here, among other files."""
    folder.mkdir(parents=True)
    for orientation, turn in UNDONE.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        image.transpose(turn).save(folder / f"turned {orientation}.JPG", exif=exif, quality=88 + orientation)
    modes = {"LA.png": "LA", "RGBA.png": "RGBA", "CMYK.jpg": "CMYK", "L.pgm": "L", "P.gif": "P"}
    for name, mode in (modes | {f"é.{suffix}": "RGB" for suffix in ("webp", "avif", "tiff", "bmp")}).items():
        image.convert(mode, palette=Image.Palette.ADAPTIVE).save(folder / name)
    Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 257).save(folder / "deep.png")
    image.save(folder / "profile.jpg", icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for name in (".DS_Store", "._x.jpg", "Thumbs.db", "README"):
        (folder / name).write_bytes(b"\0junk")
    return 18


def lines(capsys):
    out, err = capsys.readouterr()
    assert "Traceback" not in err
    return [json.loads(line) for line in out.splitlines()], err


def test_every_way_of_saving_gives_the_same_face_and_verdict(lfw, tmp_path, capsys):
    upright, folder, gallery = (
        Image.open(lfw("Abel_Pacheco", 4)).crop((0, 0, 220, 250)),
        tmp_path / "my photos",
        tmp_path / "g.db",
    )
    count, (face,) = save_every_way(upright, folder), facejax.detect(upright)
    for name, number in (("Abel_Pacheco", 1), ("Aaron_Sorkin", 1)):
        facejax.Gallery(gallery).enroll(lfw(name, number), name)
    assert main(["identify", str(gallery), str(folder), "--json"]) == 0
    found = [one for record in lines(capsys)[0] for one in record["faces"]]
    assert [one["name"] for one in found] == ["Abel_Pacheco"] * count
    np.testing.assert_allclose([one["box"] for one in found], [face.box] * count, atol=6)
    assert all(facejax.verify(path, lfw("Abel_Pacheco", 1)) for path in list_images(folder))
    assert not any(facejax.verify(path, lfw("Aaron_Sorkin", 1)) for path in list_images(folder))


def test_an_experiment_reads_them_too_and_reports_the_bad_ones(lfw, python, tmp_path):
    for name in ("Abel_Pacheco", "Aaron_Sorkin", "AJ_Cook"):
        save_every_way(Image.open(lfw(name, 1)), tmp_path / "people" / name)
        Image.open(lfw(name, 1)).crop((20, 20, 250, 250)).save(tmp_path / "people" / name / "zoomed.png")
    (tmp_path / "people" / "AJ_Cook" / "cut.jpg").write_bytes(lfw("AJ_Cook", 1).read_bytes()[:3000])
    Image.new("RGB", (3000, 4)).save(tmp_path / "people" / "AJ_Cook" / "thin.png")
    done = python("-m", "experiments.eigenfaces", "--workdir=run", "--config.data=people", cwd=tmp_path, status=2)
    assert done.stderr.count("Counted once") >= 3 * 15
    assert "cut.jpg" in done.stderr and "thin.png" in done.stderr
    assert json.loads((tmp_path / "run" / "results.json").read_text())["accuracy"] == 1
    assert len(facejax.Gallery(tmp_path / "run" / "gallery.db").people()) == 3


def test_other_peoples_files_through_a_command(real, tmp_path, capsys):
    shutil.copytree(real / "formats", tmp_path / "formats")
    assert main(["detect", str(tmp_path / "formats"), "--json"]) == 0
    assert len(lines(capsys)[0]) == 19


@pytest.mark.parametrize("command", ["detect", "embed", "enroll", "identify"])
def test_a_bad_file_among_good_ones_shows_in_the_status(lfw, tmp_path, capsys, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(lfw("Abel_Pacheco", 1).parent, "photos")
    (tmp_path / "photos" / "0.jpg").write_bytes(lfw("AJ_Cook", 1).read_bytes()[:3000])
    facejax.Gallery("g.db").enroll(lfw("AJ_Cook", 1), "AJ")
    arguments = {
        "detect": ["photos", "--json"],
        "embed": ["photos", "-o", "e.npz"],
        "enroll": ["g.db", "photos", "--name", "Abel", "--json"],
        "identify": ["g.db", "photos", "--json"],
    }
    assert main([command, *arguments[command]]) == 2
    records, errors = lines(capsys)
    assert errors.count("error: ") == 1 and "0.jpg" in errors
    finished = len(np.load("e.npz")["paths"]) if command == "embed" else records[0].get("added", len(records))
    assert finished == 4


def test_small_whole_photographs_are_not_taken_for_crops(lfw, orl, finished_run, tmp_path):
    model = finished_run("eigenfaces")  # It was trained on ready-made crops.
    for name in ("Abel_Pacheco", "Aaron_Sorkin"):
        (tmp_path / name).mkdir()
        for number in (1, 2):
            Image.open(lfw(name, number)).resize((128, 128)).save(tmp_path / name / f"{number}.png")
    assert open_source(orl).framing() == "orl" and not open_source(tmp_path).framing()
    assert np.array_equal(facejax.embed(orl, model), facejax.embed(orl, model, aligned=True))
    large = facejax.embed(lfw("Abel_Pacheco", 1), model)
    found, taken = (facejax.embed(tmp_path / "Abel_Pacheco" / "1.png", model, aligned=flag) for flag in (False, True))
    assert np.linalg.norm(found - large) < 0.2 * np.linalg.norm(taken - large)


def test_a_split_folder_is_enrolled_and_a_flat_one_evaluated(run, orl, tmp_path):
    (tmp_path / "flat").mkdir()
    for person, (number, part) in product(("s1", "s2"), enumerate(("train", "val"), 1)):
        (tmp_path / "split" / part / person).mkdir(parents=True)
        shutil.copy(orl / person / f"{number}.pgm", tmp_path / "split" / part / person / f"{person}_{number:04}.pgm")
        shutil.copy(orl / person / f"{number}.pgm", tmp_path / "flat" / f"{person}_{number:04}.pgm")
    run("enroll", "g.db", "split", "--aligned")
    assert facejax.Gallery("g.db").people() == {"s1": 2, "s2": 2}
    (tmp_path / "pairs.txt").write_text("s1 1 2\ns2_0001.pgm s2_0002.pgm 1\ns1 1 s2 2\ns1_0002.pgm s2_0001.pgm 0\n")
    (metrics,), _ = run("evaluate", "flat", "--pairs", "pairs.txt", "--aligned", "--json")
    assert metrics == facejax.evaluate("split", "pairs.txt", aligned=True) and metrics["pairs"] == 4


def test_the_detectors_weights_may_lie_at_any_path(lfw, python, tmp_path):
    shutil.copytree(home("models"), tmp_path / "Zoë 顔" / "models")
    done = python("-m", "facejax", "detect", lfw("AJ_Cook", 1), FACEJAX_HOME=str(tmp_path / "Zoë 顔"))
    assert "face at" in done.stdout and not done.stderr


def test_files_from_other_tools(run, real):
    cases = real.parent / "cases"
    run("enroll", "t.db", cases / "split")
    assert list(facejax.Gallery("t.db").people()) == ["p0", "p1", "p3"]
    assert run("evaluate", cases / "flat", "--pairs", cases / "flat-pairs.txt", "--json")[0][0]["auc"] == 1
    whole, unmarked = run("detect", cases / "face.jpg", cases / "no-end-marker.jpg", "--json")[0]
    assert whole["faces"] == unmarked["faces"] != []
    assert facejax.read_image(cases / "grey-12-bit.tif").max() == 255
    for name, cause in (("raw.dng", "RAW"), ("hdr-pq.heic", "HDR"), ("float-rgb.tif", "floating-point")):
        assert cause in run("detect", cases / name, status=2)[1]
    assert facejax.embed(jnp.asarray(facejax.read_image(cases / "face.jpg"))).shape == (128,)
    with (cases / "face.jpg").open("rb") as file:
        assert facejax.verify(file, cases / "face.jpg")
