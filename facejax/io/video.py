"""Frames of videos and animated GIFs, through PyAV."""

import math
import os
import re
import struct
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from facejax.errors import FacejaxError, PhotoError
from facejax.io.formats import unread_kind
from facejax.io.images import Pixels
from facejax.progress import leave_out, progress

FRAME_RATE = 2.0  # The frames that are looked at in each second, by default.
MAX_PIXELS = 8192 * 4320
# Whatever a file is called, it is read only as one of these. A playlist could name other files, or addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,gif"
_MISSING_SECONDS = 1.0  # By which a video may end before it says that it does.


class Frame(NamedTuple):
    """One picture of a video, upright."""

    time: float  # In seconds from the start.
    pixels: Pixels


def can_read_video() -> bool:
    """Whether the `video` extra is installed."""
    return find_spec("av") is not None


def is_video(path: Path) -> bool:
    """Whether this is the path of a video or, if videos can be read, of an animated GIF."""
    if not re.fullmatch(r"\.gif", path.suffix, re.IGNORECASE) or not can_read_video():
        return unread_kind(path) == "video"
    try:
        with Image.open(path, formats=["GIF"]) as image:
            return getattr(image, "is_animated", False)
    except OSError, ValueError, IndexError, EOFError, struct.error, Image.DecompressionBombError:
        return False  # The image reader will say what is wrong.


def clock(seconds: float) -> str:
    """A time in a video, as a player shows it.

    >>> clock(59.96), clock(3725)
    ('1:00.0', '62:05.0')
    """
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def check_frame_rate(frame_rate: float) -> None:
    """Refuse one that is no rate."""
    if not 0 < frame_rate < math.inf:
        raise FacejaxError(f"the frame rate is a number above 0, such as 2, not {frame_rate}")


def read_frames(video: str | os.PathLike[str], frame_rate: float = FRAME_RATE) -> Iterator[Frame]:
    """At most `frame_rate` frames for each second. A damaged video gives those that it has, and is reported.

    Raises:
        PhotoError: It has no frame that can be read.
    """
    check_frame_rate(frame_rate)
    path = Path(video).expanduser()
    if not can_read_video():
        raise PhotoError(f"{path}: to read videos, install facejax with its video extra: pip install '.[video]'")
    import av

    reached = 0.0
    due = 0.0
    problems: list[str] = []
    try:
        with path.open("rb") as file, av.open(file, options={"format_whitelist": _CONTAINERS}) as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise ValueError("it has no pictures of a known kind")
            length = _seconds(stream)
            with progress(path.name, round(length)) as show:
                for time, reached, frame in _timed(_decoded(container, stream, problems), stream):
                    if time >= due - 1e-6:
                        yield Frame(round(time, 3), _upright(frame, stream))
                        due = (math.floor(time * frame_rate + 1e-6) + 1) / frame_rate
                        show(int(reached), "seconds")
            if reached < length - min(_MISSING_SECONDS, length / 4) or _lacks_trailer(container, file):
                problems.append(f"it is cut short after {reached:.1f} s")
    except (av.FFmpegError, OSError, ValueError) as error:
        problems.append(f"it is cut short, damaged or not a video ({getattr(error, 'strerror', None) or error})")
    if not due:
        raise PhotoError(f"{path}: {[*problems, 'it has no frames'][0] if path.exists() else 'no such file'}")
    if problems:
        leave_out(f"a part of {path}: {problems[-1]}")


def _seconds(stream: Any) -> float:
    """The length that the file claims, or 0."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if end := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):  # As Matroska has it.
        return (
            3600 * int(end[1]) + 60 * int(end[2]) + float(end[3]) - float((stream.start_time or 0) * stream.time_base)
        )
    return 0.0


def _lacks_trailer(container: Any, file: IO[bytes]) -> bool:
    """A GIF claims no length, but ends in a semicolon."""
    file.seek(-1, os.SEEK_END)
    return container.format.name == "gif" and file.read(1) != b";"


def _decoded(container: Any, stream: Any, problems: list[str]) -> Iterator[Any]:
    """Every frame that can be decoded. A damaged one is passed over, and added to `problems`."""
    import av

    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    for packet in container.demux(stream):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            problems[:] = ["some of its frames are damaged, or it is cut short"]


def _timed(frames: Iterator[Any], stream: Any) -> Iterator[tuple[float, float, Any]]:
    """Each frame, after the times at which it begins and ends. Where recordings were joined, the time runs on."""
    start = math.inf
    end = 0.0
    for frame in frames:
        if frame.best_effort_timestamp is not None:
            stamp = float(frame.best_effort_timestamp * stream.time_base)
            if stamp - start < end - _MISSING_SECONDS:
                start = stamp - end
            end = stamp - start + float(frame.duration * stream.time_base)
            yield stamp - start, end, frame


def _upright(frame: Any, stream: Any) -> Pixels:
    """With square pixels, and turned as a player would turn it."""
    width = round(frame.width * min(4, stream.sample_aspect_ratio or 1))
    pixels = frame.to_ndarray(format="rgb24", width=width, height=frame.height)
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
