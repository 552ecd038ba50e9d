"""Photographs as people have them, through the commands, an experiment and Python."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageCms

import facejax
from facejax.cli.main import main
from facejax.io.images import list_images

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
    (tmp_path / "people" / "AJ_Cook" / "cut.jpg").write_bytes(lfw("AJ_Cook", 1).read_bytes()[:3000])
    Image.new("RGB", (3000, 4)).save(tmp_path / "people" / "AJ_Cook" / "thin.png")
    done = python("-m", "experiments.eigenfaces", "--workdir=run", "--config.data=people", cwd=tmp_path, status=2)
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
