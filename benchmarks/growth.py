"""Each command and experiment as a whole process, on an input and on ten times it: python -m benchmarks.growth LFW

Compiled programs are cached, and detections and prepared faces are not. Further arguments choose jobs by their start;
`calls` chooses the Python calls.
"""

import itertools
import os
import pickle
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import facejax
from benchmarks.archives import write_set
from benchmarks.timing import seconds
from benchmarks.video import write_video
from facejax.data.lfw import image_folder
from facejax.home import home

JOBS = {
    "detect mixed": "30 photographs of 150 to 1,500 px",
    "embed mixed -o out/e.npz": "The same",
    "embed large -o out/e.npz": "3 photographs of 12 megapixels",
    "enroll out/g.db people": "120 photographs of 30 people",
    "identify crowd.db people": "The same, in a gallery of 100,000",
    "people crowd.db": "That gallery",
    "evaluate people": "120 photographs of 30 people",
    "evaluate people --enrolled 10": "The same",
    "calibrate people -o out/model": "The same",
    "lists people -o out/lists": "The same",
    "cluster people -o out/groups": "The same",
    "reembed people.db -o out/g.db --model dlib": "A gallery of them",
    "identify people.db clip.mp4": "That gallery, and 15 s of video",
    "evaluate pairs.bin": "60 pairs of crops",
    "import network.onnx -o out/model": "A network of 2.5 million weights",
    "experiments.arcface --config.data=train.rec --config.train.steps=10": "5,000 crops",
    "experiments.arcface --config.data=people.zip --config.train.steps=10": "120 photographs of 30 people, zipped",
    "experiments.triplet --preset finetune --config.data=people --config.train.steps=5": "120 photographs of 30 people",
    "experiments.eigenfaces --config.data=people": "The same",
    "experiments.triplet --config.data=people --config.train.steps=40 --config.model.widths=32,64": "The same",
    "experiments.deepid --config.data=people --config.train.steps=10 --config.verifier.steps=10": "The same",
    "experiments.preference --config.data=mixed --config.choices=choices.csv": "30 faces, 300 choices",
    "average mixed -o out/more": "30 faces",
}


def twelve_megapixels(photograph, target):
    Image.open(photograph).resize((4000, 3000), box=(0, 31, 250, 218.5)).save(target, quality=95)


def make_inputs(people, times, folder):
    rng, people = np.random.default_rng(0), people[: 30 * times]
    for name in ("mixed", "large"):
        (folder / name).mkdir(parents=True)
    for number, photographs in enumerate(people):
        (folder / "people" / str(number)).mkdir(parents=True)
        for photograph in photographs[:4]:
            shutil.copy(photograph, folder / "people" / str(number))
        image, side = Image.open(photographs[0]), int(rng.integers(150, 1500))
        image.resize((side, side)).save(folder / "mixed" / f"face{number}.jpg")
        if number < 3 * times:
            twelve_megapixels(photographs[0], folder / "large" / f"{number}.jpg")
    shutil.make_archive(folder / "people", "zip", folder / "people")
    pairs = (rng.choice(len(people), 2, replace=False) for _ in range(10 * len(people)))
    (folder / "choices.csv").write_text("".join(f"face{a}.jpg,face{b}.jpg,{int(b > a)}\n" for a, b in pairs))
    for part in range(times):
        x = rng.standard_normal((10**5, 128), np.float32)
        names = [f"person {part}-{number}" for number in range(len(x))]
        facejax.Gallery(folder / "crowd.db").add_embeddings(names, x / np.linalg.norm(x, axis=1, keepdims=True))
    facejax.Gallery(folder / "people.db").enroll(folder / "people", strict=False)
    frames = [facejax.read_image(photographs[0]) for photographs in people]
    write_video(folder / "clip.mp4", (frames[number // 45] for number in range(450 * times)), 30)
    write_pairs([photographs[:4] for photographs in people], folder / "pairs.bin")
    write_set(folder / "train.rec", 5000 * times)
    network = facejax.create_network("CompactNet", size=(112, 112), features=150 * times)
    facejax.export_model(facejax.new_model(network, "arcface"), folder / "network.onnx")


def write_pairs(people, target):
    """As InsightFace's verification sets are: for each person a pair of their own, and one with somebody else."""
    pairs = [((own[0], own[1]), (own[2], people[number - 1][3])) for number, own in enumerate(people)]
    crops = facejax.align_photos(np.ravel(pairs), facejax.crop_template("arcface"))
    files = [cv2.imencode(".jpg", photo.crops[0][..., ::-1])[1].tobytes() for photo in crops]
    target.write_bytes(pickle.dumps((files, [True, False] * len(people))))


def run(job, folder):
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out" / "home").mkdir(parents=True)
    for kept in ("models", "compiled"):
        home(kept).mkdir(parents=True, exist_ok=True)
        (folder / "out" / "home" / kept).symlink_to(home(kept))
    words = shlex.split(f"{job} --workdir out/run" if job.startswith("experiments") else f"facejax {job}")
    # GNU time, since a child's own peak memory would start from this process's.
    command = ["time", "-f", "%M", sys.executable, "-m", *words]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=os.environ | {"FACEJAX_HOME": "out/home"}, capture_output=True)
    taken, errors = time.perf_counter() - started, done.stderr.decode()
    # Some of LFW's photographs have no clear subject, which is status 2.
    assert not done.returncode or ("subject" in errors and "Traceback" not in errors), errors
    return f"{taken:.1f} s, {int(errors.split()[-1]) / 1e6:.1f} GB"


def time_calls(folder):
    """The seconds that each Python call takes in a process that has made it before."""
    first, second = sorted((folder / "people" / "0").iterdir())[:2]
    crowd, people = facejax.Gallery(folder / "crowd.db"), facejax.Gallery(folder / "people.db")
    outputs = (folder / f"output{number}" for number in itertools.count())
    model = facejax.load_model()
    faces = facejax.face_set(folder / "people", crop=model.crop)
    calls = {
        "verify(a, b)": lambda: facejax.verify(first, second),
        "crowd.identify(a)": lambda: crowd.identify(first),
        "crowd.identify(a, top=3)": lambda: crowd.identify(first, top=3),
        "list(people.identify_video(clip))": lambda: list(people.identify_video(folder / "clip.mp4")),
        "cluster(photos, out)": lambda: facejax.cluster(folder / "people", next(outputs)),
        'reembed(people, out, "dlib")': lambda: facejax.reembed(folder / "people.db", next(outputs), "dlib"),
        "train(model, faces, fine_tune=True), one pass": lambda: facejax.train(
            model, faces, steps=len(faces) // 60, fine_tune=True
        ),
        "evaluate(pairs)": lambda: facejax.evaluate(folder / "pairs.bin"),
        "import_model(network)": lambda: facejax.import_model(folder / "network.onnx"),
        "face_set(records)": lambda: facejax.face_set(folder / "train.rec"),
    }
    return {name: [seconds(call) for _ in range(2)][1] for name, call in calls.items()}


def main(lfw, *chosen):
    folders = sorted(path for path in (image_folder(Path(lfw)) or Path(lfw)).iterdir() if path.is_dir())
    people = [photographs for path in folders[::-1] if len(photographs := sorted(path.iterdir())) >= 4]
    with tempfile.TemporaryDirectory() as root:
        for times in (1, 10):
            make_inputs(people, times, Path(root, str(times)))
        print("| Job | Input | That input | Ten times it |\n|---|---|---|---|")
        for job in (job for job in JOBS if job.startswith(chosen or "")):
            cells = [run(job, Path(root, times)) for times in ("1", "1", "10")][1:]
            print(f"| `{job}` | {JOBS[job]} | {' | '.join(cells)} |", flush=True)
        if not chosen or "calls" in chosen:
            small, large = (time_calls(Path(root, times)) for times in ("1", "10"))
            for call in small:
                print(f"| `{call}` | From Python, warm | {small[call]:.3f} s | {large[call]:.3f} s |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
