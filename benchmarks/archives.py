"""Training from a large archive: python -m benchmarks.archives FOLDER [RECORDS] [rec|zip]

It writes a set of a million crops into FOLDER, once, and starts `experiments.arcface` on it with an empty cache. It
gives the time and memory until the first steps are logged, and how fast the host decodes random batches.
"""

import io
import os
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import facejax
from facejax.data.demo import demo_source

MAGIC = struct.pack("<I", 0xCED7230A)
OF_EACH = 50


def record(labels, image=b"", key=0):
    """One record's bytes. Several labels follow the header, and one stands in it."""
    listed = struct.pack(f"<{len(labels)}f", *labels) if isinstance(labels, tuple) else b""
    payload = struct.pack("<IfQQ", len(listed) // 4, 0 if listed else labels, key, 0) + listed + image
    parts, start, at = [], 0, payload.find(MAGIC)
    while at >= 0:
        if at % 4 == 0:
            parts.append(payload[start:at])
            start = at + 4
        at = payload.find(MAGIC, at + 1)
    parts.append(payload[start:])
    flags = [0] if len(parts) == 1 else [1, *[2] * (len(parts) - 2), 3]
    return b"".join(
        MAGIC + struct.pack("<I", flag << 29 | len(part)) + part + bytes(-len(part) % 4)
        for flag, part in zip(flags, parts, strict=True)
    )


def write_recordio(path, records):
    """From pairs of a key and a record."""
    with path.open("wb") as file, path.with_suffix(".idx").open("w") as index:
        for key, content in records:
            index.write(f"{key}\t{file.tell()}\n")
            file.write(content)
    return path


def demo_crops():
    """The demo faces as ArcFace crops in JPEG files, ten of each person."""
    files = []
    for photo in facejax.align_photos(demo_source().photos, facejax.crop_template("arcface"), aligned="orl"):
        files.append(io.BytesIO())
        Image.fromarray(photo.crops[0]).save(files[-1], "JPEG", quality=90)
    return [file.getvalue() for file in files]


def write_set(path, count):
    crops = demo_crops()
    chosen = np.random.default_rng(0).integers(len(crops), size=count)
    if path.suffix == ".rec":
        return write_recordio(path, ((key, record(key // OF_EACH, crops[x])) for key, x in enumerate(chosen)))
    with zipfile.ZipFile(path, "w") as file:
        for key, x in enumerate(chosen):
            file.writestr(f"faces/{key // OF_EACH}/{key}.jpg", crops[x])


def time_start(data, home, folder):
    settings = [f"data={data}", "template=arcface", "model.network=CompactNet", "train.steps=100000"]
    command = [sys.executable, "-m", "experiments.arcface", f"--workdir={folder}", *(f"--config.{x}" for x in settings)]
    log = Path(folder, "checkpoints", "embedding", "metrics.jsonl")
    started = time.monotonic()
    peak = 0
    with subprocess.Popen(command, env=os.environ | {"FACEJAX_HOME": home}, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size):
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.05)
        process.kill()
    assert log.stat().st_size
    return f"{time.monotonic() - started:.1f} s and {peak / 1e9:.2f} GB"


def main(folder, count=1_000_000, kind="rec"):
    data = Path(folder, f"train-{count}.{kind}")
    if not data.exists():
        data.parent.mkdir(parents=True, exist_ok=True)
        write_set(data, int(count))
    with tempfile.TemporaryDirectory() as home:
        for start in ("First", "Second"):
            print(f"{start} start: {time_start(data, home, Path(home, start))}", flush=True)
    faces = facejax.face_set(data, aligned="arcface")
    batches = np.random.default_rng(0).integers(len(faces), size=(200, 128))
    started = time.monotonic()
    for batch in batches:
        faces.pixels(batch)
    print(f"{batches.size / (time.monotonic() - started):,.0f} photographs a second")


if __name__ == "__main__":
    main(*sys.argv[1:])
