"""Whole photographs, beside dlib as face_recognition calls it: python -m benchmarks.photographs LFW PYTHON

PYTHON has face_recognition on a dlib built with BLAS, such as conda-forge's.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import facejax
from benchmarks.growth import twelve_megapixels
from benchmarks.timing import compare, output_of, report, seconds
from facejax.data.lfw import image_folder
from facejax.io.folders import list_images
from facejax.recognition.photos import EmbeddedPhoto, embed_photos

COUNT = 600
# One process for each core, each with one BLAS thread, and timed once they are warm.
PEER = """
import os; os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
import multiprocessing, sys, time, face_recognition, numpy

def embed(path):
    found = face_recognition.face_encodings(face_recognition.load_image_file(path))
    return found[0] if len(found) == 1 else numpy.full(128, numpy.nan)

with multiprocessing.get_context("fork").Pool() as pool:
    pool.map(embed, sys.argv[2:10])
    started = time.perf_counter()
    embeddings = pool.map(embed, sys.argv[2:], 1 + len(sys.argv) // 60)
    print(time.perf_counter() - started)
numpy.save(sys.argv[1], embeddings)
"""


def embedding(job, paths, python, folder, rounds):
    model, results, times = facejax.load_model("dlib"), [], []
    compiling = seconds(lambda: facejax.embed(paths[0], model)) + seconds(lambda: list(embed_photos(paths[:8], model)))
    for _ in range(rounds):
        results.clear()
        ours = seconds(lambda: results.extend(embed_photos(paths, model)))
        times.append((ours, float(output_of([python, "-c", PEER, folder / "theirs.npy", *paths]))))
    cosines = [
        one.embeddings[0] @ other / np.linalg.norm(other)
        for one, other in zip(results, np.load(folder / "theirs.npy"), strict=True)
        if isinstance(one, EmbeddedPhoto) and one.faces
    ]
    assert np.nanmedian(cosines) > 0.98  # The same network, on slightly different crops.
    ours, theirs = np.median(times, axis=0) / len(paths)
    report(job, ours, "dlib, a process a core", theirs, compiling)


def verifying(first, second, python, folder):
    known = folder / "known"
    known.mkdir()
    shutil.copy(first, known / "same.jpg")
    ours = [sys.executable, "-m", "facejax", "verify", first, second]
    theirs = [python, "-W", "ignore", "-m", "face_recognition.face_recognition_cli", known, second]
    compare(
        "`facejax verify`, a whole process", lambda: output_of(ours), {"face_recognition": lambda: output_of(theirs)}
    )
    assert output_of(ours).startswith("same") and output_of(theirs).endswith(",same\n")


def main(lfw, python):
    images = image_folder(Path(lfw)) or Path(lfw)
    with tempfile.TemporaryDirectory() as folder:
        paths = list(list_images(images))[::20][:COUNT]
        embedding("Photograph to embedding", paths, python, Path(folder), rounds=3)
        large = [Path(folder) / f"{number}.jpg" for number in range(4)]
        for path, target in zip(paths, large, strict=False):
            twelve_megapixels(path, target)
        embedding("The same at 12 megapixels", large, python, Path(folder), rounds=1)
        verifying(*list(list_images(images / "Abel_Pacheco"))[::3], python, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
