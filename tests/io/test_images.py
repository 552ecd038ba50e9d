import io
import re
import struct
import zlib

import jax.numpy as jnp
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

import facejax
from facejax import PhotoError, read_image
from facejax.io.folders import as_list, list_images

Y, X = np.mgrid[:48, :32]
RGB = np.stack([5 * Y, 7 * X, 2 * (X + Y)], -1).astype(np.uint8)
GREY = RGB[..., 0]


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_comes_out_upright(orientation, format):
    swapped = RGB.swapaxes(0, 1)
    stored = [
        RGB,
        RGB[:, ::-1],
        RGB[::-1, ::-1],
        RGB[::-1],
        swapped,
        swapped[::-1],
        swapped[::-1, ::-1],
        swapped[:, ::-1],
    ]
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(Image.fromarray(stored[orientation - 1]), format, exif=exif)
    for image in (data, Image.open(io.BytesIO(data))):
        assert np.abs(read_image(image) - RGB.astype(int)).mean() < 3


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        ("RGBA", "PNG"),
        ("P", "PNG"),
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("RGB", "AVIF"),
        ("RGB", "BMP"),
        ("RGB", "PPM"),
    ],
)
def test_colour_modes_and_formats(mode, format):
    image = Image.fromarray(RGB).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert np.abs(read_image(saved(image, format)) - RGB.astype(int)).mean() < 4


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_rescaled(format):
    assert np.array_equal(read_image(saved(Image.fromarray(GREY.astype(np.uint16) * 257), format))[..., 1], GREY)


def test_grey_with_alpha_lies_on_white():
    pixels = read_image(saved(Image.fromarray(np.dstack([GREY, np.where(X < 16, 255, 0).astype(np.uint8)]))))
    assert np.array_equal(pixels[:, :16, 2], GREY[:, :16])
    assert (pixels[:, 16:] == 255).all()


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    np.testing.assert_allclose(read_image(saved(Image.fromarray(RGB[..., ::-1]), icc_profile=swapped)), RGB, atol=2)


@pytest.mark.parametrize(
    "array", [RGB / 255, RGB.astype(np.float32), RGB.astype(np.int64), RGB.astype(np.uint16) * 257]
)
def test_arrays_on_any_usual_scale(array):
    assert np.array_equal(read_image(array), RGB)


@pytest.mark.parametrize(
    "array", [RGB / 127.5 - 1, RGB * np.nan, RGB.transpose(2, 0, 1), RGB[0, 0], RGB[:0], RGB * 4.0, RGB / 200, RGB > 9]
)
def test_doubtful_arrays_are_refused(array):
    with pytest.raises(PhotoError, match="expected"):
        read_image(array)


@pytest.mark.parametrize("content", [b"", b"text", saved(Image.fromarray(RGB), "JPEG")[:700], None])
def test_a_bad_file_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(PhotoError, match=r"bad\.jpg"):
        read_image(tmp_path / "bad.jpg")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [17_000, 100_000])
def test_too_many_pixels_are_refused_before_decoding(side):
    png = saved(Image.fromarray(GREY))
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(PhotoError, match="260 megapixels"):
        read_image(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


def test_listing_passes_over_other_files(tmp_path):
    for name in ["a/10.JPG", "a/2.png", "a/._2.png", "é b/x y.heic", ".git/x.png", "Thumbs.db", "README", ".DS_Store"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert [path.relative_to(tmp_path).as_posix() for path in list_images(tmp_path)] == [
        "a/2.png",
        "a/10.JPG",
        "é b/x y.heic",
    ]


def test_ordinary_files_open(real):
    images = {path.name: read_image(path) for path in list_images(real / "formats")}
    assert len(images) == 19
    assert all(image.dtype == np.uint8 and image.shape[2] == 3 and image.std() > 5 for image in images.values())


def test_a_jpeg_without_its_end_marker_is_read_but_not_one_that_lacks_more(rng):
    noise = Image.fromarray(rng.integers(256, size=(48, 32, 3), dtype=np.uint8))
    for progressive in (False, True):
        data = saved(noise, "JPEG", progressive=progressive)
        assert np.array_equal(read_image(data[:-2]), read_image(data))
        for missing in range(4, 800):
            with pytest.raises(PhotoError, match="truncated"):
                read_image(data[:-missing])


def tiff(width, height, bits, data, more=None):
    """An uncompressed TIFF, from the specification, with tags that are each one 16-bit number."""
    tags = {256: width, 257: height, 258: bits, 259: 1, 262: 1, 273: 8, 277: 1, 278: height, 279: len(data)}
    entries = [struct.pack("<HHIH2x", tag, 3, 1, value) for tag, value in sorted((tags | (more or {})).items())]
    return (
        b"II*\0"
        + struct.pack("<I", 8 + len(data))
        + data
        + struct.pack("<H", len(entries))
        + b"".join(entries)
        + bytes(4)
    )


def test_a_twelve_bit_tiff_is_rescaled():
    assert read_image(tiff(2, 2, 12, bytes.fromhex("000fff" + "800400")))[..., 0].tolist() == [[0, 255], [128, 64]]


def heif(**options):
    file = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(RGB)).save(file, quality=95, **options)
    return file.getvalue()


def test_heif_under_any_of_its_names(tmp_path):
    (tmp_path / "DSC1.HIF").write_bytes(heif())
    (path,) = list_images(tmp_path)
    assert np.abs(read_image(path) - RGB.astype(int)).mean() < 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: tiff(2, 1, 8, b"ab", {254: 1}), "RAW"),
        (lambda: tiff(2, 1, 8, b"ab", {50706: 1}), "DNG"),
        (lambda: tiff(1, 1, 32, bytes(12), {262: 2, 277: 3, 339: 3}), "floating-point"),
        (lambda: tiff(1, 1, 16, struct.pack("<3H", 4095, 9, 2000), {262: 2, 277: 3}), "fit in 12"),
        (lambda: saved(Image.fromarray(GREY.astype(np.uint16) * 16)), "fit in 12"),
        (lambda: saved(Image.fromarray(GREY.astype(np.int32) << 20), "TIFF"), "32-bit"),
        (lambda: heif(transfer_characteristics=16, color_primaries=9, matrix_coefficients=9), "HDR"),
        (lambda: re.sub(rb"(colrnclx..)..", b"\\1\0\x12", saved(Image.fromarray(RGB), "AVIF"), flags=re.DOTALL), "HDR"),
    ],
)
def test_what_would_be_misread_is_refused_by_name(content, cause):
    with pytest.raises(PhotoError, match=cause):
        read_image(content())


def test_other_pictures_in_a_folder_are_counted_and_a_looping_link_is_reported(tmp_path, capsys):
    for name in ("a.png", "b.DNG", "c.nef", "d.jxl", "e.mov", "notes.txt"):
        (tmp_path / name).write_bytes(saved(Image.fromarray(RGB), "TIFF"))
    for name in ("loop", "loop.jpg"):
        (tmp_path / name).symlink_to(tmp_path / name)
    assert [path.name for path in list_images(tmp_path)] == ["a.png", "loop.jpg"]
    notes = capsys.readouterr().err
    assert "1 JPEG XL, 2 RAW, 1 video" in notes and "loop, a link that leads nowhere" in notes
    for name, cause in (("c.nef", "does not read RAW"), ("loop.jpg", "symbolic links")):
        with pytest.raises(PhotoError, match=cause):
            read_image(tmp_path / name)


class Tensor:
    """What facejax sees of a PyTorch tensor that is being trained on: NumPy gets it only once it is detached."""

    def __init__(self, values, attached=True):
        self.values, self.attached, self.ndim = values, attached, values.ndim

    def __array__(self, dtype=None, copy=None):
        assert not self.attached
        return self.values

    def __iter__(self):
        return (Tensor(row) for row in self.values)

    def detach(self):
        return Tensor(self.values, attached=False)

    def cpu(self):
        return self

    float = cpu

    def is_floating_point(self):
        return True


def test_an_open_file_or_one_array_of_any_library_is_one_image(tmp_path):
    (tmp_path / "a.png").write_bytes(saved(Image.fromarray(RGB)))
    with (tmp_path / "a.png").open("rb") as file:
        for image in (file, file, io.BytesIO(file.read()), jnp.asarray(RGB), Tensor(RGB.transpose(2, 0, 1) / 255)):
            (one,) = as_list(image)
            assert np.array_equal(read_image(one), RGB)
    assert len(as_list(jnp.stack([RGB, RGB]))) == len(as_list(Tensor(np.stack([RGB, RGB])))) == 2
    with (tmp_path / "a.png").open() as text, pytest.raises(PhotoError, match=r"a\.png: open the file in binary"):
        read_image(text)


def test_an_error_says_which_array_it_means():
    with pytest.raises(PhotoError, match="image 2: pixel values"):
        facejax.embed([RGB, RGB - 128.0, RGB], aligned=True)
