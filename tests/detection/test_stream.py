"""The stream from images to aligned faces, with a detector that sees bright squares."""

from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import facejax

ARCFACE = facejax.crop_template("arcface")


def squares(image):
    """Each bright square is a face, with ArcFace's landmarks."""
    boxes = ndimage.find_objects(ndimage.label(image[..., 0] > 50)[0])
    corners = [np.array([columns.start, rows.start, columns.stop, rows.stop], float) for rows, columns in boxes]
    return [facejax.Face(box, box[:2] + np.array(ARCFACE.landmarks), 0.9) for box in corners]


def picture(*brightnesses):
    image = np.zeros((140, 400, 3), np.uint8)
    for number, brightness in enumerate(brightnesses):
        image[10:122, 10 + 130 * number : 122 + 130 * number] = brightness
    return image


def test_it_needs_no_length_keeps_landmarks_and_takes_no_face_as_an_answer():
    endless = (picture(*[100, 200][: number % 3]) for number in count())
    none, one, two = islice(facejax.align_photos(endless, ARCFACE, detector=squares), 3)
    assert none.faces == [] and none.crops.shape == (0, 112, 112, 3)
    assert np.unique(one.crops).tolist() == [100]
    assert two.crops.mean((1, 2, 3)).tolist() == [100, 200]
    np.testing.assert_allclose(two.faces[1].landmarks, np.array(ARCFACE.landmarks) + (140, 10))  # noqa: RUF005


def test_faces_gives_each_with_its_crop_and_embedding():
    model = facejax.new_model("Thumbnail", facejax.crop_template("arcface", (8, 8)))
    assert facejax.faces(picture(), model, detector=squares) == []
    found = facejax.faces(picture(100, 200), model, detector=squares)
    assert [(face.box[0], face.score, np.median(face.crop)) for face in found] == [(10, 0.9, 100), (140, 0.9, 200)]
    np.testing.assert_allclose(found[1].embedding, 1 / 8, rtol=0.01)


def test_a_crop_of_a_named_template_is_aligned_anew_for_the_model():
    crop = np.zeros((112, 112, 3), np.uint8)
    for x, y in np.rint(ARCFACE.landmarks).astype(int):
        crop[y - 1 : y + 2, x - 1 : x + 2] = 255
    dlib = facejax.crop_template("dlib")
    (named,) = facejax.align_photos([crop], dlib, aligned="arcface")
    marks = ndimage.label(named.crops[0, ..., 0] > 128)[0]
    centres = np.array(ndimage.center_of_mass(marks > 0, marks, range(1, 6)))[:, ::-1]
    assert np.linalg.norm(centres[:, None] - dlib.landmarks, axis=2).min(0).max() < 4


def test_embed_writes_every_face_and_goes_on_past_a_photograph_without_any(run, lfw):
    people = [facejax.read_image(lfw(name, 1)) for name in ("Abel_Pacheco", "Aaron_Peirsol")]
    Path("photos").mkdir()
    Image.fromarray(np.hstack(people)).save("photos/both.png")
    Image.fromarray(picture()).save("photos/none.png")
    run("embed", "photos", "--all-faces", "-o", "all.npz")
    expected = facejax.faces("photos/both.png")
    with np.load("all.npz") as stored:
        assert stored["paths"].tolist() == ["photos/both.png"] * 2
        np.testing.assert_allclose(stored["embeddings"], [face.embedding for face in expected], atol=1e-4)
        assert stored["landmarks"] == pytest.approx(np.array([face.landmarks for face in expected]))


@pytest.mark.parametrize("template", ["arcface", "orl"])
def test_the_template_of_unnamed_crops_is_found_by_their_landmarks_not_their_size(experiment, lfw, template):
    photos = sorted(lfw("x", 1).parent.parent.glob("B*/*_0002.jpg"))[:12]
    framing = facejax.crop_template(template)
    for number, photo in enumerate(facejax.align_photos(photos, framing)):
        Path(f"people/p{number // 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo.crops[0]).save(f"people/p{number // 2}/{number}.png")
    assert f"framed like {template}" in experiment(
        "eigenfaces", "data=people", f"crop=112,{framing.width}", "--workdir=run"
    )
    np.testing.assert_allclose(facejax.load_model("run").crop.landmarks[0][0], framing.landmarks[0][0], atol=0.5)
