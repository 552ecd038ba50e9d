"""Detections kept by the content of the photograph, so that a set is searched once."""

import sqlite3
import threading
from contextlib import closing

import numpy as np

from facejax.detection.detectors import DetectorLike, cache_key, load_detector
from facejax.detection.face import Face
from facejax.detection.photo import digest
from facejax.home import cache_folder
from facejax.io.images import Pixels


class CachedDetector:
    """Threads and processes may share the cache. The detector's weights are loaded only if they are needed."""

    def __init__(self, detector: DetectorLike = None) -> None:
        self._detect = load_detector(detector)
        self._lock = threading.Lock()
        self._new: list[tuple[bytes, bytes]] = []
        folder = cache_folder("prepared")
        key = cache_key(detector)
        path = folder / f"detections-{key}.sqlite" if folder and key else ":memory:"
        self._database = sqlite3.connect(path, timeout=120, check_same_thread=False)
        self._database.execute("CREATE TABLE IF NOT EXISTS faces (digest BLOB PRIMARY KEY, rows BLOB) WITHOUT ROWID")

    def __call__(self, image: Pixels) -> list[Face]:
        key = digest(image)
        with self._lock:
            stored = self._database.execute("SELECT rows FROM faces WHERE digest = ?", (key,)).fetchone()
            if stored:
                rows = np.frombuffer(stored[0]).reshape(-1, 15)
                return [Face(row[:4], row[4:14].reshape(5, 2), float(row[14])) for row in rows]
        faces = list(self._detect(image))
        with self._lock:
            rows = np.array([np.r_[face.box, face.landmarks.ravel(), face.score] for face in faces], float)
            self._new.append((key, rows.tobytes()))
            if len(self._new) >= 500:
                self._flush()
        return faces

    def _flush(self) -> None:
        with self._database:
            self._database.executemany("INSERT OR IGNORE INTO faces VALUES (?, ?)", self._new)
        self._new = []

    def close(self) -> None:
        """Store what is new."""
        with self._lock, closing(self._database):
            self._flush()
