"""From photographs to embeddings, beside other tools: python -m benchmarks.photographs LFW PYTHON SCRFD [JOB ...]

PYTHON runs `peers.py`, and SCRFD is the ONNX file of an SCRFD detector.
"""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import facejax
from benchmarks.growth import twelve_megapixels
from benchmarks.timing import compare, output_of, race, report, seconds
from facejax.data.lfw import image_folder
from facejax.detection.yunet_network import YUNET
from facejax.io.downloads import fetch
from facejax.io.folders import list_images
from facejax.ops.distances import unit
from facejax.recognition.pretrained import SFACE

COUNT = 2000
FACEJAX = [sys.executable, "-m", "facejax"]
PEERS = Path(__file__).with_name("peers.py")


def write_float_sface(target):
    """OpenCV cannot read SFace's 8-bit file. This has the same weights as floats, and batch norm folded into them."""
    model = onnx.load(fetch(SFACE))
    del model.graph.input[1:]  # It lists its weights as inputs.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.log_severity_level = 3
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(model.SerializeToString(), options)


def write_for_any_size(scrfd, target):
    """Some exports declare a size of 640 px, which would keep the peer from a faster one."""
    model = onnx.load(scrfd)
    del model.graph.value_info[:]
    for side in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        side.dim_param = "?"
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[-2].dim_param = "anchors"
    onnx.save(model, target)


def whole_processes(job, paths, options, peers, python, folder, least_cosine=0.9):
    """`facejax embed` against each peer's script. Both sides' times include starting up."""
    ours = partial(output_of, [*FACEJAX, "embed", *paths, "-o", folder / "ours.npz", *options])
    first_use = seconds(partial(output_of, [*FACEJAX, "embed", *paths[:8], "-o", folder / "ours.npz", *options]))
    theirs = {peer: partial(output_of, [python, PEERS, peer, folder, *paths]) for peer in peers}
    times = race({"facejax": ours, **theirs}, rounds=1, round_seconds=0)
    for peer in peers:
        cosines = np.sum(np.load(folder / "ours.npz")["embeddings"] * unit(np.load(folder / f"{peer}.npy")), 1)
        assert np.isnan(cosines).mean() < 0.1  # A peer that finds no face has no network to run.
        assert np.nanmedian(cosines) > least_cosine  # The same network, on slightly different crops.
        report(job, times["facejax"] / len(paths), peer, times[peer] / len(paths), first_use)


def network_alone(paths, python, folder):
    model = facejax.load_model("sface")
    crops = np.concatenate([photo.crops for photo in facejax.align_photos(paths, model.crop)])
    np.save(folder / "crops.npy", crops)
    compiling = seconds(lambda: model.embed_crops(crops[: model.batch]))
    for peer in ("OpenCV's network", "onnxruntime", "OpenVINO"):
        command = [python, PEERS, peer, folder, folder / "crops.npy"]
        times = [(seconds(lambda: model.embed_crops(crops)), float(output_of(command))) for _ in range(3)]
        ours, theirs = np.median(times, axis=0) / len(crops)
        report("SFace alone", ours, peer, theirs, compiling)
        assert np.sum(model.embed_crops(crops[:20]) * unit(np.load(folder / f"{peer}.npy")[:20]), 1).min() > 0.999


def verifying(first, second, python, folder):
    (folder / "known").mkdir()
    shutil.copy(first, folder / "known" / "same.jpg")
    ours = partial(output_of, [*FACEJAX, "verify", first, second])
    module = "face_recognition.face_recognition_cli"
    theirs = partial(output_of, [python, "-W", "ignore", "-m", module, folder / "known", second])
    compare("`facejax verify`, a whole process", ours, {"face_recognition": theirs})
    assert ours().startswith("same") and theirs().endswith(",same\n")


def with_one_face(paths):
    """Every tool must take the same face, and `facejax embed` refuses a photograph without a clear subject."""
    photos = facejax.align_photos(paths, facejax.crop_template("arcface"))
    return [photo.path for photo in photos if photo.count == 1]


def main(lfw, python, scrfd, *chosen):
    images = image_folder(Path(lfw)) or Path(lfw)
    paths = with_one_face(list(list_images(images))[::5])[:COUNT]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_float_sface(folder / "sface.onnx")
        shutil.copy(fetch(YUNET), folder / "yunet.onnx")
        write_for_any_size(scrfd, folder / "scrfd.onnx")
        large = [folder / f"{number}.jpg" for number in range(20)]
        for path, target in zip(paths, large, strict=False):
            twelve_megapixels(path, target)
        embedding = partial(whole_processes, python=python, folder=folder)
        insightface = ["insightface at 640 px", "insightface at 256 px"]
        jobs = {
            "opencv": partial(embedding, "Photograph to embedding", paths, [], ["OpenCV"]),
            "large": partial(embedding, "The same at 12 megapixels", large, [], ["OpenCV"]),
            "scrfd": partial(embedding, "With SCRFD", paths[:500], ["--detector", scrfd], insightface),
            "dlib": partial(
                embedding, "With dlib's network", paths[:1000], ["--model", "dlib"], ["dlib"], least_cosine=0.98
            ),
            "network": partial(network_alone, paths[:120], python, folder),
            "verify": partial(verifying, *list(list_images(images / "Abel_Pacheco"))[::3], python, folder),
        }
        for job in chosen or jobs:
            jobs[job]()


if __name__ == "__main__":
    main(*sys.argv[1:])
