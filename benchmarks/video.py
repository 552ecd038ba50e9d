"""Naming who is in a long video: python -m benchmarks.video CLIP FOLDER [MINUTES]

It writes the clip into FOLDER, once, over and over at 720p and 30 frames a second, and runs `facejax identify` on it.
"""

import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import psutil

import facejax


def write_video(path, pictures, rate, rotation=0, codec="libx264", **options):
    """`rotation` is the anticlockwise turn, in degrees, that a player is told to make."""
    with av.open(path, "w", options=options) as container:
        stream = None
        for picture in pictures:
            if stream is None:
                stream = container.add_stream(
                    codec, rate, {"preset": "veryfast"}, width=picture.shape[1], height=len(picture)
                )
                stream.set_display_rotation(rotation)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    return path


def main(clip, folder, minutes=10):
    frames = [cv2.resize(frame.pixels, (1280, 720)) for frame in facejax.read_frames(Path(clip), 100)]
    path = Path(folder, f"{minutes}-minutes.mp4")
    if not path.exists():
        write_video(path, islice(cycle([*frames, *frames[::-1]]), int(float(minutes) * 60 * 30)), 30)
    with tempfile.TemporaryDirectory() as scratch:
        gallery = facejax.Gallery(Path(scratch, "gallery.db"))
        for number in range(1, len(facejax.detect(frames[0])) + 1):
            gallery.enroll(frames[0], f"person {number}", face=number)
        started = time.monotonic()
        memory = []
        with subprocess.Popen([sys.executable, "-m", "facejax", "identify", Path(scratch, "gallery.db"), path]) as job:
            while job.poll() is None:
                memory.append(psutil.Process(job.pid).memory_info().rss / 1e9)
                time.sleep(0.2)
    halves = max(memory[: len(memory) // 2]), max(memory[len(memory) // 2 :])
    print(f"{time.monotonic() - started:.0f} s; " + "{:.2f} GB in its first half, {:.2f} in its second".format(*halves))


if __name__ == "__main__":
    main(*sys.argv[1:])
