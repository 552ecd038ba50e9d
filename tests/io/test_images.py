import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from facejax import PhotoError, read_image
from facejax.io.images import list_images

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
