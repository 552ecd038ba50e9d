"""Each command and experiment as a whole process, on an input and on ten times it: python -m benchmarks.growth LFW

Compiled programs are cached, and detections and prepared faces are not. Further arguments choose jobs by their start.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import facejax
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
    pairs = (rng.choice(len(people), 2, replace=False) for _ in range(10 * len(people)))
    (folder / "choices.csv").write_text("".join(f"face{a}.jpg,face{b}.jpg,{int(b > a)}\n" for a, b in pairs))
    for part in range(times):
        x = rng.standard_normal((10**5, 128), np.float32)
        names = [f"person {part}-{number}" for number in range(len(x))]
        facejax.Gallery(folder / "crowd.db").add_embeddings(names, x / np.linalg.norm(x, axis=1, keepdims=True))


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
    seconds, errors = time.perf_counter() - started, done.stderr.decode()
    # Some of LFW's photographs have no clear subject, which is status 2.
    assert not done.returncode or ("subject" in errors and "Traceback" not in errors), errors
    return f"{seconds:.1f} s, {int(errors.split()[-1]) / 1e6:.1f} GB"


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


if __name__ == "__main__":
    main(*sys.argv[1:])
