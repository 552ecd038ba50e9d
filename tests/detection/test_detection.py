import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import facejax
from facejax.detection.align import mean_face, moved, similarity, warp
from facejax.detection.face import Face
from facejax.detection.subject import labelled_face, subject


@given(st.floats(-3, 3), st.floats(0.1, 10), st.floats(-500, 500))
def test_similarity_recovers_any_turn_scale_and_shift(angle, scale, shift):
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    matrix, points = np.array([[cos, -sin, shift], [sin, cos, 7]]), mean_face(30, (50, 50))
    np.testing.assert_allclose(similarity(points, points @ matrix[:, :2].T + matrix[:, 2]), matrix, atol=1e-6)


def test_shrinking_averages_and_does_not_shift():
    stripes = np.zeros((400, 400, 3), np.uint8)
    stripes[::2], stripes[:, 200:] = 200, 0
    small = warp(stripes, np.array([[0.1, 0, -0.45], [0, 0.1, -0.45]]), 40, 40)[2:-2, :, 0].astype(int)
    assert np.abs(small[:, :20] - 100).max() < 15
    assert small[:, 20:].max() < 5


def square(x, y, side):
    return Face(np.array([x, y, x, y]) + np.array([-1, -1, 1, 1]) * side / 2, np.zeros((5, 2)), 1.0)


@pytest.mark.parametrize(
    ("faces", "chosen"),
    [
        ([(30, 30, 20)], 0),
        ([(60, 150, 110), (150, 150, 100)], 1),  # A portrait, although a neighbour is a little larger.
        ([(70, 150, 100), (230, 150, 100)], None),
        ([(50, 150, 60), (150, 150, 60), (250, 150, 60)], None),  # The middle of a group is not its subject.
        ([(70, 150, 100), (250, 50, 30)], 0),
        ([(70, 150, 100), (150, 150, 30)], None),  # Perhaps a passer-by in front of the subject.
    ],
)
def test_the_subject_rule(faces, chosen):
    faces = [square(*face) for face in faces]
    assert subject(faces, (300, 300, 3)) is (None if chosen is None else faces[chosen])


def test_a_labelled_set_falls_back_on_the_most_central_face():
    faces = [square(x, 100, 60) for x in (50, 310, 500)]
    assert labelled_face(faces, (200, 600, 3)) is faces[1]


@pytest.mark.parametrize("side", [125, 700, 3000, 6900])
def test_one_face_at_any_size_is_found_once(lfw, side):
    (face,) = facejax.detect(Image.open(lfw("AJ_Cook", 1)).resize((side, side)))
    outside_mtcnn = np.array([(104, 114), (148, 113), (117, 136), (105, 159), (146, 160)])
    assert np.linalg.norm(face.landmarks * 250 / side - outside_mtcnn, axis=1).mean() < 5


def test_a_face_that_fills_the_frame(lfw):
    assert len(facejax.detect(Image.open(lfw("AJ_Cook", 1)).crop((86, 70, 174, 190)).resize((2200, 3000)))) == 1


def test_small_faces_in_a_group(lfw):
    group, tile = Image.new("RGB", (4000, 3000), "grey"), Image.open(lfw("AJ_Cook", 1)).resize((110, 110))
    for place in range(12):
        group.paste(tile, (200 + 300 * place, 200 + 200 * place))
    assert len(facejax.detect(group)) == 12


@pytest.mark.parametrize("shape", [(300, 300, 3), (3, 5000, 3), (20, 9000, 3), (1, 1, 3)])
def test_no_face(real, rng, shape):
    assert facejax.detect(rng.integers(256, size=shape, dtype=np.uint8)) == []


def test_a_face_half_hidden_by_another_is_its_own(lfw):
    assert labelled_face(facejax.detect(lfw("Colin_Powell", 48)), (250, 250, 3)).covers(np.array([125, 125]))


@pytest.mark.parametrize("degrees", [45, 90, 180, 270, 315])
def test_a_turned_face_gets_its_upright_landmarks(lfw, degrees):
    image = facejax.read_image(lfw("AJ_Cook", 1))
    turn = cv2.getRotationMatrix2D((124.5, 124.5), degrees, 1)
    (upright,), (turned,) = (facejax.detect(one) for one in (image, cv2.warpAffine(image, turn, (250, 250))))
    assert (
        np.linalg.norm(turned.landmarks - moved(upright.landmarks, turn), axis=1).mean() < 8
    )  # Of 48 between the eyes.


@pytest.mark.parametrize("turns", [0, 1])
def test_each_face_of_a_group_once(real, turns):
    assert len(facejax.detect(np.rot90(facejax.read_image(real.parent / "cases" / "group.jpg"), turns))) == 20
