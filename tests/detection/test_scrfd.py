import numpy as np
import onnx
import pytest
from onnx import helper

import facejax
from facejax.recognition.pretrained import SFACE


@pytest.fixture(params=["fixed size, with a batch axis", "any size, without"])
def detector(request, scrfd, tmp_path):
    if request.param.startswith("fixed"):
        return scrfd
    model = onnx.load(scrfd)  # As InsightFace's own are: scores at each stride, then boxes, then landmarks.
    for size in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        size.dim_param = "?"
    outputs = sorted(model.graph.output, key=lambda output: output.type.tensor_type.shape.dim[2].dim_value)
    model.graph.node.extend(helper.make_node("Flatten", [one.name], [f"{one.name}'"], axis=2) for one in outputs)
    flat = [helper.make_tensor_value_info(f"{one.name}'", onnx.TensorProto.FLOAT, None) for one in outputs]
    del model.graph.output[:]
    model.graph.output.extend(flat)
    onnx.save(model, tmp_path / "any.onnx")
    return tmp_path / "any.onnx"


def test_it_finds_what_yunet_does(detector, lfw, run, orl):
    photos = [facejax.read_image(lfw(name, 1)) for name in ("Abel_Pacheco", "Zico", "Yao_Ming")]
    group = np.concatenate(photos, 1)
    ours, theirs = (sorted(facejax.detect(group, one)[:3], key=lambda face: face.box[0]) for one in (detector, "yunet"))
    for face, other in zip(ours, theirs, strict=True):
        assert np.abs(face.landmarks - other.landmarks).max() < 8 and np.abs(face.box - other.box).max() < 15
    assert facejax.detect(np.zeros((20, 3000, 3), np.uint8), detector) == []
    (line,), _ = run("detect", orl / "s1" / "1.pgm", "--detector", detector, "--json")  # A face that fills the frame.
    assert len(line["faces"]) == 1
    run("verify", lfw("Abel_Pacheco", 1), lfw("Abel_Pacheco", 2), "--detector", detector)


@pytest.mark.parametrize("turns", [1, 2])
def test_it_finds_a_turned_face(scrfd, lfw, turns):
    image = facejax.read_image(lfw("AJ_Cook", 1))
    assert facejax.verify(image, np.rot90(image, turns), detector=scrfd).distance < 0.1


def test_a_sets_cache_keeps_detectors_apart(scrfd, lfw, tmp_path):
    for name in ("Abel_Pacheco", "Zico"):
        (tmp_path / name).symlink_to(lfw(name, 1).parent)

    def shifted(image):
        return [facejax.Face(face.box, face.landmarks + 9, face.score) for face in facejax.detect(image)]

    sets = [facejax.face_set(tmp_path, detector=one) for one in (None, scrfd, shifted, None)]
    assert [np.array_equal(sets[0].pixels(), one.pixels()) for one in sets] == [True, False, False, True]
    assert len({one.fingerprint for one in sets}) == 3


def test_another_kind_of_file_gets_one_line(real, scrfd, lfw, run):
    photo = lfw("Zico", 1)
    assert "not an SCRFD" in run("detect", photo, "--detector", scrfd.with_name(SFACE.name), status=2)[1]
    assert "no such detector" in run("detect", photo, "--detector", "scrfd", status=2)[1]
    assert "--detector" in run("verify", photo, photo, "--model", scrfd, status=2)[1]
