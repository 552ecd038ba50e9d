"""Files from their makers, checked against a SHA-256 before every use."""

import bz2
import hashlib
import http.client
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from facejax.errors import DownloadError, FacejaxError
from facejax.home import home
from facejax.io.atomic import staged
from facejax.progress import note


@dataclass(frozen=True)
class Download:
    """A file that facejax fetches on first use."""

    name: str
    sha256: str  # Of the unpacked file, if `source` ends in .bz2.
    source: str  # A URL, or `hf:OWNER/REPOSITORY` on Hugging Face.
    folder: str = "models"

    @property
    def path(self) -> Path:
        """Where it is kept."""
        return home(self.folder) / self.name


@contextmanager
def needing(*downloads: Download) -> Iterator[None]:
    """If any download fails in this block, the error also names those of these files that are missing."""
    try:
        yield
    except DownloadError as error:
        unnamed = [one for one in downloads if not one.path.exists() and f"at {one.path}" not in str(error)]
        others = [f"Also missing: {one.name}; {_instructions(one.source, one.path)}" for one in unnamed]
        raise DownloadError(". ".join([str(error), *others])) from error


def sha256(path: Path) -> str:
    """The file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fetch(download: Download, folder: Path | None = None) -> Path:
    """The file in `folder`, or else under `FACEJAX_HOME`, where it is downloaded if missing."""
    path = folder / download.name if folder else download.path
    if path.exists() or folder:
        if sha256(path) != download.sha256:
            raise FacejaxError(f"{path}: wrong SHA-256; delete it, or replace it with the file from {download.source}")
        return path
    note(f"Downloading {download.name} from {download.source}")
    with _explaining_failure(download.name, download.source, path), staged(path) as draft:
        _download(download, draft)
        if sha256(draft) != download.sha256:
            raise ValueError("the file that came has the wrong SHA-256")
    return path


def fetch_from_hub(repository: str, name: str) -> Path:
    """A large file without a pinned checksum: under `FACEJAX_HOME` if it was put there, else in the hub's own cache."""
    path = home("models") / repository.partition("/")[2] / name
    if path.is_file():
        return path
    from huggingface_hub import try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, name), str):
        return Path(cached)
    note(f"Downloading {name} from hf:{repository}")
    with _explaining_failure(name, f"hf:{repository}", path):
        return _download_from_hub(repository, name)


@contextmanager
def _explaining_failure(name: str, source: str, path: Path) -> Iterator[None]:
    unrelated = sys.exception()  # The caller may be handling an error of its own, which Python chains to ours.
    try:
        yield
    except Exception as error:  # The HTTP clients share no base class.
        message = f"cannot download {name} ({_cause(error, unrelated)}); {_instructions(source, path)}"
        raise DownloadError(message) from error


def _instructions(source: str, path: Path) -> str:
    address = source.replace("hf:", "https://huggingface.co/", 1)
    return f"get it from {address}{', unpack it' if source.endswith('.bz2') else ''} and put it at {path}"


def _cause(error: BaseException, unrelated: BaseException | None) -> str:
    """The server's status or, without one, the innermost error, such as the system's for a refused connection."""
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code} {http.client.responses.get(response.status_code, '')}".strip()
    if (inner := error.__cause__ or error.__context__) and inner is not unrelated:
        return _cause(inner, unrelated)
    return getattr(error, "strerror", None) or str(error).partition("\n")[0][:200] or type(error).__name__


def _download_from_hub(repository: str, name: str, folder: Path | None = None) -> Path:
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    get_hf_file_metadata(hf_hub_url(repository, name))  # Offline, this fails at once; the download would retry.
    return Path(hf_hub_download(repository, name, local_dir=folder))


def _download(download: Download, target: Path) -> None:
    if download.source.startswith("hf:"):
        _download_from_hub(download.source.removeprefix("hf:"), download.name, target.parent)
        return
    import pooch

    received = target.with_name("received")
    pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=30)(download.source, str(received), None)
    if download.source.endswith(".bz2"):
        with bz2.open(received) as packed, target.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
    else:
        received.replace(target)
