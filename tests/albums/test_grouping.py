import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import facejax
from facejax.albums import updating

FAMILY = {"Colin_Powell": 4, "Serena_Williams": 3, "Hugo_Chavez": 1}


@pytest.fixture
def photos(lfw, tmp_path):
    (tmp_path / "photos").mkdir()
    for person, count in FAMILY.items():
        for number in range(11, 11 + count):
            face = facejax.read_image(lfw(person, number))[50:200, 65:185]  # Without the people beside them.
            Image.fromarray(face).save(tmp_path / "photos" / f"{person}{number}.png")
    Image.new("RGB", (200, 200), "green").save(tmp_path / "photos" / "lawn.jpg")
    return tmp_path / "photos"


def test_a_folder_is_grouped_named_and_left_as_it_was(run, photos, tmp_path):
    shutil.move(photos / "Colin_Powell14.png", photos / "Colin_Powell<img src=x>.png")
    before = {path: path.read_bytes() for path in photos.iterdir()}
    lines, err = run("cluster", "photos", "-o", "groups", "--json")
    assert [line["group"] for line in lines] == [1, 1, 1, 1, None, 2, 2, 2] and set(lines[0]) == {
        "path",
        "box",
        "group",
    }
    assert "7 faces in 2 groups, and 1 left alone" in err
    assert before == {path: path.read_bytes() for path in photos.iterdir()}
    page = Path("groups/index.html").read_text()
    assert page.count("<figure>") == 8 and "<img src=x>" not in page and page.index("Group 1") < page.index("Group 2")
    assert all(path.stat().st_mode & 0o077 == 0 for path in Path("groups").glob("[fi]*"))

    assert "no group 3" in run("name", "groups", "g.db", "1=Colin", "3=Hugo", status=2)[1] and not Path("g.db").exists()
    assert run("name", "groups", "g.db", "1=Colin", "2=Serena", "--json")[0] == [
        {"added": 7, "already": 0, "failed": 0}
    ]
    assert run("enroll", "g.db", photos / "Colin_Powell11.png", "--name=Colin", "--json")[0][0]["already"] == 1
    assert "already enrolled as Serena" in run("name", "groups", "g.db", "2=Colin", status=2)[1]
    lines, _ = run("identify", "g.db", "photos", "--person=serena", "--json")
    assert [line["path"] for line in lines] == [f"photos/Serena_Williams{n}.png" for n in (11, 12, 13)]


def test_a_second_run_embeds_only_what_is_new(photos, lfw, tmp_path, monkeypatch):
    facejax.cluster(photos, tmp_path / "groups")
    embedded = []
    real = updating.embed_photos
    monkeypatch.setattr(updating, "embed_photos", lambda paths, *a, **k: embedded.extend(paths) or real(paths, *a, **k))
    shutil.copy(photos / "Hugo_Chavez11.png", photos / "Colin_Powell11.png")
    shutil.copy(photos / "Hugo_Chavez11.png", photos / "new.png")
    gone = facejax.embed(photos / "Serena_Williams11.png").tobytes()
    assert gone in (tmp_path / "groups" / "faces.sqlite").read_bytes()
    (photos / "Serena_Williams11.png").unlink()
    faces = facejax.cluster(photos, tmp_path / "groups")
    assert [path.name for path in embedded] == ["Colin_Powell11.png", "new.png"]
    assert [face.group for face in faces] == [1, 2, 2, 2, 1, 3, 3, 1]
    assert gone not in (tmp_path / "groups" / "faces.sqlite").read_bytes()
    facejax.cluster(photos, tmp_path / "groups", "dlib")
    assert len(embedded) == 2 + 9


def test_a_bad_file_stops_nothing_and_nothing_of_the_users_is_replaced(run, photos):
    (photos / "broken.jpg").write_bytes(b"no")
    lines, err = run("cluster", "photos", "-o", "groups", "--json", status=2)
    assert len(lines) == 8 and "broken.jpg: not an image" in err
    assert run("cluster", "photos/lawn.jpg", "-o", "groups", "--json")[0] == []
    for name in ("index.html", "faces.sqlite"):
        Path(name[0]).mkdir()
        Path(name[0], name).write_text(json.dumps(["mine"] * 99))
        assert "is not from `facejax cluster`" in run("cluster", "photos", "-o", name[0], status=2)[1]
        assert json.loads(Path(name[0], name).read_text()) == ["mine"] * 99


def test_groups_do_not_go_into_another_models_gallery(photos, tmp_path):
    facejax.cluster(photos, tmp_path / "groups")
    facejax.Gallery(tmp_path / "g.db", "dlib").enroll(photos / "Hugo_Chavez11.png", "Hugo")
    with pytest.raises(facejax.FacejaxError, match="grouped with sface, and the gallery's model is dlib"):
        facejax.name_groups(tmp_path / "groups", tmp_path / "g.db", {1: "Colin"})


def test_embeddings_are_grouped_by_any_cosine_model(orl):
    files = [orl / f"s{person}" / f"{number}.pgm" for person in (2, 6, 22) for number in range(1, 5)]
    embeddings = facejax.embed(files, "dlib", aligned="orl")
    assert facejax.cluster_embeddings(embeddings, "dlib").tolist() == np.repeat([1, 2, 3], 4).tolist()


def test_mistakes_are_pointed_out_and_can_be_undone(run, photos):
    shutil.copy(photos / "Colin_Powell11.png", photos / "copy.png")
    run("cluster", "photos", "-o", "groups")
    assert "phtos: no such file" in run("cluster", "phtos", "-o", "groups", status=2)[1]
    _, err = run("name", "groups", "g.db", "1=Colin", "2=Colin", "--without", "photos/Colin_Powell14.png")
    assert err.count("Check") == 1 and "Serena_Williams11.png: enrolled as Colin, but it does not look like" in err
    run("forget", "g.db", "--photo", "photos/Colin_Powell11.png")
    assert facejax.Gallery("g.db").people() == {"Colin": 5}
