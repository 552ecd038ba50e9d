"""ONNX files as models."""

import shutil

import jax
import numpy as np
import onnx
import onnxruntime
import optax
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import facejax
from facejax import FacejaxError
from facejax.recognition.pretrained import SFACE

SCALED = "s = Sub(x, mean) a = Mul(s, factor)"


def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def by_onnxruntime(model, faces):
    """One face at a time, since some files take no more."""
    session = onnxruntime.InferenceSession(model if isinstance(model, bytes) else str(model))
    return unit(np.concatenate([session.run(None, {session.get_inputs()[0].name: x[None]})[0] for x in faces]))


@pytest.fixture
def crops(rng):
    return rng.integers(256, size=(5, 112, 112, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("file", "prepare"),
    [
        ({}, lambda x: (x - 127.5) / 127.5),
        ({"shape": "1,3,112,112"}, lambda x: (x - 127.5) / 127.5),
        ({"shape": "N,3,H,W"}, lambda x: (x - 127.5) / 127.5),
        ({"start": SCALED, "mean": 127.5, "factor": 1 / 128}, lambda x: x),
        ({"start": SCALED, "mean": np.reshape([0.48, 0.45, 0.4], (3, 1, 1)), "factor": 4.4}, lambda x: x / 255),
        (
            {"shape": "N,112,112,3", "start": "a = Transpose<perm=[0,3,1,2]>(x)"},
            lambda x: x.transpose(0, 2, 3, 1) / 127.5 - 1,
        ),
        ({"kind": "uint8", "start": "s = Cast<to=1>(x) a = Mul(s, factor)", "factor": 0.01}, np.uint8),
    ],
)
def test_input_scaling_and_layout_are_read_from_the_file(face_onnx, crops, file, prepare):
    path = face_onnx(**file)
    expected = by_onnxruntime(path, prepare(np.float32(crops.transpose(0, 3, 1, 2))))
    model = facejax.load_model(path)
    np.testing.assert_allclose(model.embed_crops(crops), expected, atol=1e-5)
    assert model.crop == facejax.crop_template("arcface")


def test_a_fixed_batch_takes_any_number_of_faces(face_onnx, crops):
    fixed, free = (facejax.load_model(face_onnx(f"{n}.onnx", f"{n},3,112,112")) for n in (3, "N"))
    np.testing.assert_allclose(fixed.embed_crops(crops), free.embed_crops(crops), atol=1e-5)


def test_the_input_can_be_set(face_onnx, crops, run):
    path = face_onnx()
    run("import", path, "--mean", "90,100,110", "--std", "60", "--bgr", "--crop", "dlib", "-o", "mine")
    model = facejax.load_model("mine")
    expected = by_onnxruntime(
        path, np.float32((crops[..., ::-1] - np.array([90, 100, 110])) / 60).transpose(0, 3, 1, 2)
    )
    np.testing.assert_allclose(model.embed_crops(crops), expected, atol=1e-5)
    assert model.crop == facejax.crop_template("dlib", (112, 112))
    assert model.fingerprint != facejax.load_model(path).fingerprint
    assert "std is one positive number" in run("import", path, "--std", "0", "-o", "other", status=2)[1]


def test_without_thresholds_it_embeds_and_evaluates_and_says_how_to_calibrate(face_onnx, orl, run):
    model = ("--model", face_onnx("my net.onnx"), "--aligned")
    pair = (orl / "s5" / "1.pgm", orl / "s5" / "5.pgm")
    run("embed", *pair, *model, "-o", "faces.npz")
    assert run("evaluate", orl, *model, "--json")[0][0]["auc"] > 0.8
    (results,), _ = run("evaluate", orl, *model, "--enrolled", "10", "--json")
    assert results["rank_5"] > 0.6 and results["found"] is results["strangers_named"] is None
    run("enroll", "g.db", pair[0], "--name", "Ada", *model)
    for command in (("verify", *pair, *model), ("identify", "g.db", pair[0], "--aligned")):
        assert f"facejax calibrate lfw --model '{model[1]}'" in run(*command, status=2)[1]
    run("calibrate", orl, *model, "-o", "calibrated")
    run("verify", *pair, "--model", "calibrated", "--template=orl")
    (line,), _ = run("identify", "g.db", pair[0], "--model", "calibrated", "--aligned", "--json")
    assert line["faces"][0]["name"] == "Ada"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(float[N,3,112,112] x) => (float[] y) { a = Hardmax(x) y = my.Fancy(a) }", "lacks: Hardmax, my.Fancy"),
        ("(float[N,80] x) => (float[] y) { y = Relu(x) }", "not a face network: it takes any × 80"),
        ("(float[N,3,112,112] x) => (float[] y) { y = Relu(x) }", "not a face network: .* not an embedding"),
        ("(float[N,3,112,112] x) => (float[] y) { a = Flatten(x) y = Softmax(a) }", "not a face network: .* classes"),
        ("(float[N,3,112,112] x) => (float[] y, float[] z) { y = Flatten(x) z = Relu(y) }", "2 outputs"),
        ("(float[N,3,112,112] x, float[1] z) => (float[] y) { y = Add(x, z) }", "2 inputs"),
        ("(float[N,3,160,160] x) => (float[] y) { y = Flatten(x) }", "160 × 160.*facejax import --crop"),
    ],
)
def test_what_cannot_be_used_gets_one_line(onnx_file, text, cause):
    with pytest.raises(FacejaxError, match=rf"^\S+net\.onnx: [^\n]*{cause}[^\n]*$"):
        facejax.load_model(onnx_file(text))


def test_external_weights_are_read_only_from_the_files_own_folder(face_onnx, crops, tmp_path):
    path = face_onnx("folder/net.onnx")
    expected = facejax.import_model(path).embed_crops(crops)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    np.testing.assert_array_equal(facejax.import_model(path).embed_crops(crops), expected)

    outside = shutil.move(path.with_name("weights"), tmp_path / "weights")
    with pytest.raises(FacejaxError, match="weights, which is missing"):
        facejax.import_model(path)
    path.with_name("link").symlink_to(outside)
    for location in ("../weights", str(outside), "link"):
        model = onnx.load(path, load_external_data=False)
        for tensor in model.graph.initializer:
            tensor.external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(FacejaxError, match="outside its folder"):
            facejax.import_model(path)


SMALL = """(float[N,3,112,112] x) => (float[N,16] y) {
    a = AveragePool<kernel_shape=[28,28], strides=[28,28]>(x)
    b = Conv<pads=[1,1,1,1], group=1>(a, k)
    c = BatchNormalization(b, s, s, s, s)
    d = PRelu(c, s)
    shape = Constant<value_ints=[-1, 16]>()
    y = Reshape(d, shape)
}"""


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(changes=st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), min_size=1, max_size=3), cut=st.booleans())
def test_a_damaged_file_is_a_model_or_one_line(onnx_file, changes, cut):
    path = onnx_file(SMALL, k=np.ones((1, 3, 3, 3), "f4"), s=np.ones(1, "f4"))
    data = bytearray(path.read_bytes())
    for place, byte in changes:
        data[int(place * len(data))] = byte
    path.write_bytes(data[: int(changes[0][0] * len(data))] if cut else data)
    try:
        assert facejax.import_model(path).size >= 16
    except FacejaxError as error:
        assert str(error).startswith(str(path)) and str(error).isprintable()


def test_sface_agrees_with_onnxruntime_and_its_gradient_with_finite_differences(real, lfw, rng):
    model = facejax.load_model("sface")
    crops = np.float32([facejax.faces(lfw("Abel_Pacheco", number))[0].crop for number in (1, 2, 3)])
    original = onnx.load(real.parent / "models" / SFACE.name)
    del original.graph.input[1:]  # It lists its weights as inputs, which onnxruntime refuses.
    expected = by_onnxruntime(original.SerializeToString(), crops.transpose(0, 3, 1, 2))
    assert (model.embed_crops(crops) * expected).sum(1).min() > 0.99999

    @jax.jit
    def likeness(params):
        variables = {**model.variables, "network": {**model.variables["network"], "params": params}}
        return (model.apply(variables, crops[:1]) * expected[1]).sum()

    params = model.variables["network"]["params"]
    gradient = jax.jit(jax.grad(likeness))(params)
    direction = jax.tree.map(lambda x, g: x * x * g, params, gradient)  # Each weight moves in proportion to its size.
    slope = sum(np.vdot(g, d) for g, d in zip(*map(jax.tree.leaves, (gradient, direction)), strict=True))
    step = 1e-3 / slope
    ahead, behind = (likeness(jax.tree.map(lambda x, d, s=s: x + s * d, params, direction)) for s in (step, -step))
    assert (ahead - behind) / (2 * step) == pytest.approx(slope, rel=0.02)


def test_sface_is_the_default_and_keeps_its_fingerprint(real):
    model = facejax.load_model()
    assert (model.name, model.fingerprint) == ("sface", "db85f8f3ee969350")
    as_file = facejax.load_model(real.parent / "models" / SFACE.name)
    assert (as_file.fingerprint, as_file.calibration) == (model.fingerprint, model.calibration)


def test_a_pack_brings_its_network_and_its_detector(face_onnx, onnx_file, scrfd, lfw, run, tmp_path):
    network = face_onnx("pack/w600k.onnx")
    shutil.copy(scrfd, tmp_path / "pack" / "det.onnx")
    for name, side in (("genderage", 96), ("2d106det", 192)):
        onnx_file(f"(float[N,3,{side},{side}] x) => (float[] y) {{ y = Flatten(x) }}", f"pack/{name}.onnx")
    photo = lfw("Abel_Pacheco", 1)
    run("embed", photo, "--model", "pack", "-o", "faces.npz")
    stored = facejax.load_embeddings("faces.npz", network)
    np.testing.assert_allclose(stored["landmarks"][0], facejax.detect(photo, scrfd)[0].landmarks)
    assert np.abs(stored["landmarks"][0] - facejax.detect(photo)[0].landmarks).max() > 0.1
    saved = facejax.save_model(facejax.load_model("pack"), "saved")
    np.testing.assert_allclose(facejax.embed(photo, saved.name), stored["embeddings"][0], atol=1e-5)
    shutil.copy(network, tmp_path / "pack" / "other.onnx")
    assert "other.onnx, w600k.onnx" in run("embed", photo, "--model", "pack", "-o", "faces.npz", status=2)[1]


@pytest.mark.slow
def test_sface_is_fine_tuned(real, orl):
    before = facejax.load_model("sface")
    files = [orl / person / f"{number}.pgm" for person in ("s1", "s2") for number in (1, 2)]
    faces = facejax.face_set(files, [file.parent.name for file in files], aligned="orl")
    options = {"sampler": facejax.PeopleSampler(2, 2), "optimizer": optax.adam(1e-5), "loss": "npair"}
    after = facejax.train(before, faces, steps=2, fine_tune=True, **options)
    moved = jax.tree.map(lambda a, b: not np.array_equal(a, b), before.variables["network"], after.variables["network"])
    assert all(moved["params"].values()) and not any(moved["batch_stats"].values())
    assert facejax.verify(orl / "s5" / "1.pgm", orl / "s5" / "5.pgm", after, threshold=before.threshold)
