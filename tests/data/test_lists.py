from dataclasses import replace

import numpy as np
import pytest

from facejax import FacejaxError
from facejax.data import deepid_files
from facejax.data.layout import folder_photos
from facejax.data.pairs import read_pairs
from facejax.detection.align import mean_face
from facejax.detection.face import Face
from facejax.detection.photo import Photo, read_eyes

PEOPLE = ["Ada_L", "Ada_L", "Bo", "Bo", "Cé D", "Cé D"]
NAMES = [f"{person}/{person}_{index % 2 + 1:04}.jpg" for index, person in enumerate(PEOPLE)]
CLEAN = "2\nAda_L\t1\t2\nBo\t2\t1\nAda_L\t1\tBo\t2\nBo\t1\tAda_L\t2\n"


def pairs_in(folder, text):
    (folder / "pairs.txt").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_pairs(folder / "pairs.txt", NAMES, PEOPLE)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\t", "  "),
        CLEAN.replace("\t", ";").replace("\n", ";;\n"),
        CLEAN.replace("\t1\t", " 1\t"),
        CLEAN.upper()[2:].rstrip(),
        "My pairs\nname,first,second\n" + CLEAN[2:].replace("\t", ","),
        ",same,first,second\n"
        + "".join(f"9,{s}.0,{NAMES[a]},{NAMES[b]}\n" for a, b, s in [(0, 1, 1), (3, 2, 1), (0, 3, 0), (2, 1, 0)]),
        "a,b,same\n"
        + "".join(f"C:\\x\\{NAMES[a]},{NAMES[b]},{s}\n" for a, b, s in [(0, 1, 1), (3, 2, 1), (0, 3, 0), (2, 1, 0)]),
    ],
)
def test_pairs_as_people_save_them(tmp_path, text):
    pairs = pairs_in(tmp_path, text)
    assert pairs.indices.tolist() == [[0, 1], [3, 2], [0, 3], [2, 1]]
    assert pairs.same.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("Bo\t2\t1", "Bo\t2\t7"), "line 3: photograph 7 of Bo is missing"),
        ("Nobody 1 2\n" + CLEAN[2:], "line 1: photograph 1 of Nobody"),
        ("Bo 1\n" + CLEAN[2:], "line 1: expected"),
        (f"{NAMES[0]} {NAMES[1]} 2\n", "line 1: the label"),
        (f"Other/Bo_0001.jpg {NAMES[1]} 0\n", "line 1: Other/Bo_0001.jpg is missing"),
        ("3" + CLEAN[1:], "promises 6 pairs"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("\n", "empty"),
    ],
)
def test_bad_pairs_name_the_line(tmp_path, text, message):
    with pytest.raises(FacejaxError, match=message):
        pairs_in(tmp_path, text)


def test_lfws_views_keep_their_folds(real):
    photos = folder_photos(real / "lfw" / "lfw-deepfunneled")
    names, people = [photo.name for photo in photos], [photo.person for photo in photos]
    view2 = read_pairs(real / "lfw" / "view2" / "pairs.txt", names, people)
    assert view2.folds.tolist() == [pair // 600 for pair in range(6000)]
    assert [names[index] for index in view2.indices[0]] == [f"Abel_Pacheco/Abel_Pacheco_000{n}.jpg" for n in (1, 4)]
    assert (
        np.bincount(read_pairs(real / "lfw" / "view1" / "pairsDevTest.txt", names, people).folds).tolist() == [100] * 10
    )
    assert all(photo.face for photo in deepid_files.with_detections(photos, real / "lfw" / "lfw_detect.txt"))


def test_deepid_files_go_out_and_come_back(tmp_path):
    face = Face(np.array([1, 2, 90, 99]), np.rint(mean_face(20, (40, 30))), 1.0)
    photos = [Photo(name, person, bytes, tmp_path / name, face) for name, person in zip(NAMES, PEOPLE, strict=True)]
    labels = {"Ada_L": 0, "Bo": 1, "Cé D": 2}
    deepid_files.write_labels(tmp_path / "labels.txt", labels)
    assert deepid_files.read_labels(tmp_path / "labels.txt") == labels

    deepid_files.write_detections(tmp_path / "test.txt", [photos[i] for i in (0, 1, 4, 5, 1, 2, 3, 4)], labels)
    assert (
        (tmp_path / "test.txt")
        .read_text()
        .splitlines()[2]
        .endswith("Cé D_0001.jpg 1 2 90 99 30 50 40 31 49 30 30 41 52 52 2")
    )
    pairs = read_pairs(tmp_path / "test.txt", NAMES, PEOPLE)
    assert pairs.indices.tolist() == [[0, 1], [4, 5], [1, 2], [3, 4]]  # Rows 2i and 2i + 1.
    assert pairs.same.tolist() == [True, True, False, False]
    assert [label for _, _, label in deepid_files.read_detections(tmp_path / "test.txt")] == [0, 0, 2, 2, 0, 1, 1, 2]
    read = deepid_files.with_detections([replace(photo, face=None) for photo in photos], tmp_path / "test.txt")
    assert np.array_equal(read[5].face.landmarks, face.landmarks)


@pytest.mark.parametrize(
    "text", ["63 49 25 50", "25 50\r\n63 49\r\n", "\ufeffx1;y1;x2;y2\n25,0;50;63;49", "25, 50, 63, 49", "25,50 63,49"]
)
def test_eye_files(tmp_path, text):
    (tmp_path / "1.txt").write_bytes(text.encode())
    assert read_eyes(tmp_path / "1.txt", (112, 92, 3)).tolist() == [[25, 50], [63, 49]]


@pytest.mark.parametrize("text", ["63 49 25", "63 49 63 49", "630 49 25 49", "0.3 0.4 0.7 0.4", "63 49 25 x"])
def test_bad_eye_files(tmp_path, text):
    (tmp_path / "1.txt").write_text(text)
    with pytest.raises(FacejaxError, match=r"1\.txt, line 1"):
        read_eyes(tmp_path / "1.txt", (112, 92, 3))


def test_cfps_protocol_folders(tmp_path):
    names = [
        f"{person}/{pose}/0{n}.jpg" for person in ("001", "002") for pose in ("frontal", "profile") for n in (1, 2)
    ]
    for pose in ("frontal", "profile"):
        lines = [f"{n} ../Data/Images/{name}\r\n" for n, name in enumerate((x for x in names if pose in x), 1)]
        (tmp_path / f"Pair_list_{pose[0].upper()}.txt").write_text("".join(lines))
    for kind, fold, same, different in [
        (kind, *rest) for kind in ("FF", "FP") for rest in (("01", "1,2", "1,3"), ("02", "3,4", "4,2"))
    ]:
        (tmp_path / "Split" / kind / fold).mkdir(parents=True)
        (tmp_path / "Split" / kind / fold / "same.txt").write_text(same)
        (tmp_path / "Split" / kind / fold / "diff.txt").write_text(different)
    frontal, profile = (
        read_pairs(tmp_path / "Split" / kind, names, [name[:3] for name in names]) for kind in ("FF", "FP")
    )
    assert frontal.indices.tolist() == [[0, 4], [0, 1], [5, 1], [4, 5]]
    assert profile.indices.tolist() == [[0, 6], [0, 3], [5, 3], [4, 7]]
    assert (profile.same.tolist(), profile.folds.tolist()) == ([False, True, False, True], [0, 0, 1, 1])
    assert len(frontal.without_copies(np.zeros((8, 16, 16), np.uint8), names)) == 4
    (tmp_path / "Split" / "FP" / "02" / "same.txt").write_text("3,9")
    with pytest.raises(FacejaxError, match=r"same\.txt.*numbers of two lines"):
        read_pairs(tmp_path / "Split" / "FP", names, [name[:3] for name in names])
