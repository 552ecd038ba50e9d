"""CelebA from its makers' two files, read where they lie."""

import threading
import zipfile
from functools import partial

from facejax.data.layout import read_identities
from facejax.data.photos import Source
from facejax.detection.photo import Photo
from facejax.io.downloads import Download, fetch, needing

_DRIVE = "https://drive.usercontent.google.com/download?export=download&confirm=t&id="
IMAGES = Download(
    "img_align_celeba.zip",
    "46fb89443c578308acf364d7d379fe1b9efb793042c0af734b6112e4fd3a8c74",
    _DRIVE + "0B7EVK8r0v71pZjFTYXZWM3FlRnM",
    "celeba",
)
IDENTITIES = Download(
    "identity_CelebA.txt",
    "c6143857c3e2630ac2da9f782e9c1232e5e59be993a9d44e8a7916c78a6158c0",
    _DRIVE + "1_ee_0u7vcNLOfNLegJRHmolfH5ICW-XS",
    "celeba",
)


def celeba_source() -> Source:
    """The aligned photographs, downloaded if they are missing."""
    with needing(IMAGES, IDENTITIES):
        identities = fetch(IDENTITIES)
        archive = zipfile.ZipFile(fetch(IMAGES))
    reading = threading.Lock()

    def read(name: str) -> bytes:
        with reading:
            return archive.read(name)

    names = sorted(name for name in archive.namelist() if name.endswith(".jpg"))
    people = read_identities(identities, names)
    return Source([Photo(name, who, partial(read, name)) for name, who in zip(names, people, strict=True) if who])
