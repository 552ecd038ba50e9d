"""Which files facejax reads as photographs, and which it refuses by name."""

import re
from pathlib import PurePath

from PIL import Image
from PIL.ExifTags import Base as Tag

_READ = re.compile(r"\.(jpe?g|jpe|jfif|png|webp|hei[cf]|hif|avif|tiff?|bmp|p[pgn]m|gif)", re.IGNORECASE)
_UNREAD = {
    "RAW": re.compile(r"\.(dng|cr[23w]|nef|nrw|arw|sr[2fw]|raf|orf|rw[2l]|pef|x3f|3fr|iiq|raw)", re.IGNORECASE),
    "JPEG XL": re.compile(r"\.jxl", re.IGNORECASE),
    "JPEG 2000": re.compile(r"\.(jp2|j2k|jpx)", re.IGNORECASE),
    "Photoshop": re.compile(r"\.psd", re.IGNORECASE),
    "video": re.compile(r"\.(mp4|m4v|mov|avi|mkv|webm|3gp|m2?ts|mpe?g|wmv)", re.IGNORECASE),
}
_HDR_CURVES = (16, 18)  # PQ and HLG, as ITU-T H.273 numbers them.
_FIRST_COLOUR_BOX = re.compile(rb"colrnclx..(..)", re.DOTALL)  # After the primaries comes the transfer curve.


def is_image(path: PurePath) -> bool:
    """Whether the name is that of a visible file in a format that facejax reads."""
    return _READ.fullmatch(path.suffix) is not None and not path.name.startswith(".")


def unread_kind(path: PurePath) -> str | None:
    """What kind of picture the name stands for, such as RAW, if it is one that facejax does not read."""
    if path.name.startswith("."):
        return None
    return next((kind for kind, suffixes in _UNREAD.items() if suffixes.fullmatch(path.suffix)), None)


def unread_message(kind: str) -> str:
    """What to tell the owner of such a file."""
    return f"facejax does not read {kind} files; export the picture as JPEG or PNG"


def misread_kind(image: Image.Image, header: bytes) -> str | None:
    """What kind of file this is, if the decoder opens it but would not give the photograph as it looks."""
    tags = getattr(image, "tag_v2", {})
    is_preview = tags.get(Tag.NewSubfileType, 0) & 1
    if Tag.DNGVersion in tags or is_preview:
        return "DNG or other RAW"
    curve = image.info.get("nclx_profile", {}).get("transfer_characteristics")
    if image.format == "AVIF" and (box := _FIRST_COLOUR_BOX.search(header)):
        curve = int.from_bytes(box[1])
    return "HDR (PQ or HLG)" if curve in _HDR_CURVES else None


def bits_per_sample(image: Image.Image, header: bytes) -> int:
    """The depth that a TIFF or PNG file declares, which Pillow's mode does not always show; 8 for other files."""
    if image.format == "PNG" and header:
        return header[24]
    return max(getattr(image, "tag_v2", {}).get(Tag.BitsPerSample, (8,)))


def has_every_scan(jpeg: bytes, components: int) -> bool:
    """Whether a progressive JPEG has begun the scans that bring the last bit of all 64 coefficients (ITU-T T.81)."""
    finished = 0
    for scan in jpeg[jpeg.rfind(b"\xff\xc2") :].split(b"\xff\xda")[1:]:
        header = scan[: int.from_bytes(scan[:2])]
        if len(header) >= 8 and header[-1] & 0x0F == 0:  # It ends with the first and last coefficient, and their bit.
            finished += header[2] * (header[-2] - header[-3] + 1)
    return finished >= 64 * components
