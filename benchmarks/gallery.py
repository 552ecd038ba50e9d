"""A gallery of a million faces, opened and asked by a new process: python -m benchmarks.gallery PHOTOGRAPH"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import facejax


def main(photograph):
    with tempfile.TemporaryDirectory() as folder:
        path, rng = Path(folder) / "million.db", np.random.default_rng(0)
        gallery = facejax.Gallery(path)
        for start in range(0, 10**6, 10**5):
            x = rng.standard_normal((10**5, 128), np.float32)
            gallery.add_embeddings(
                [f"person {start + i}" for i in range(10**5)], x / np.linalg.norm(x, axis=1, keepdims=True)
            )
        gallery.enroll(photograph, "the one")
        print(f"{path.stat().st_size / 1e6:.0f} MB on disk")
        for _ in range(3):
            started = time.perf_counter()
            process = subprocess.Popen([sys.executable, "-m", "facejax", "identify", path, photograph])
            usage = os.wait4(process.pid, 0)[2]
            print(f"{time.perf_counter() - started:.2f} s, {usage.ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
