import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from aamkit.core.errors import AamkitError, ImageError, LimitError
from aamkit.core.pixels import to_grey
from aamkit.io.images import image_size, list_images, load_image, read_image, read_spacing, write_image

GREY = np.add.outer(4 * np.arange(24), 4 * np.arange(40)).astype(np.uint8)
RGB = np.dstack([GREY, GREY[::-1], 255 - GREY])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_to_pixels_and_size(tmp_path, suffix, orientation):
    image = Image.fromarray(RGB)
    image.getexif()[0x0112] = orientation
    image.save(path := tmp_path / f"turned.{suffix}", exif=image.getexif(), quality=98, subsampling=0)
    upright = ImageOps.exif_transpose(image)
    assert image_size(path) == upright.size
    assert np.abs(read_image(path) - np.asarray(upright, int)).mean() < 3


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("16.png", GREY * np.uint16(257)),
        ("16.tif", GREY * np.uint16(257)),
        ("12.png", np.round(GREY / 255 * 4095).astype(np.uint16)),
        ("12-colour.png", np.round(GREY / 255 * 4095).astype(np.uint16)[..., None].repeat(3, 2)),
        ("float.tif", GREY.astype(np.float32) / 255),
        ("double.tif", GREY / 255),
        ("float-colour.tif", (GREY.astype(np.float32) / 255)[..., None].repeat(3, 2)),
        ("alpha.png", np.dstack([GREY, GREY, GREY, np.full_like(GREY, 255)])),
        ("plain.pgm", GREY),
        ("plain.bmp", GREY),
    ],
)
def test_every_depth_gives_the_same_grey(tmp_path, name, pixels):
    cv2.imwrite(str(tmp_path / name), pixels, [cv2.IMWRITE_TIFF_COMPRESSION, 1] if "tif" in name else [])
    assert np.array_equal(to_grey(read_image(tmp_path / name)), GREY)
    assert image_size(tmp_path / name) == (40, 24)


@pytest.mark.parametrize(("mode", "name"), [("P", "a.png"), ("LA", "a.png"), ("1", "a.tif"), ("CMYK", "a.jpg")])
def test_other_colour_models_are_read(tmp_path, mode, name):
    image = Image.fromarray(RGB).convert(mode)
    image.save(tmp_path / name, quality=98)
    assert np.abs(to_grey(read_image(tmp_path / name)) - np.asarray(image.convert("L"), int)).mean() < 2


def test_colour_comes_back_as_written_whatever_the_name(tmp_path):
    write_image(path := tmp_path / "flügel 翼.PNG", RGB)
    assert np.array_equal(load_image(str(path)), RGB)
    assert load_image(RGB) is RGB
    assert read_spacing(path) is None


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp"])
def test_a_file_cut_short_is_refused(picture, suffix):
    path = picture("half" + suffix)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ImageError, match=r"half.*cut short"):
        read_image(path)


def test_too_many_pixels_are_refused_from_the_header(picture):
    data = bytearray((path := picture("huge.png")).read_bytes())
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(LimitError, match=r"huge\.png.*3,600,000,000.*250,000,000"):
        read_image(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from([".jpg", ".png", ".tif", ".bmp", ".webp"]), st.randoms(use_true_random=False))
def test_mutated_images_give_pixels_or_our_error(tmp_path_factory, suffix, random):
    data = bytearray(cv2.imencode(suffix, RGB)[1])
    for _ in range(3):
        data[random.choice([1, -1]) * random.randrange(60)] = random.randrange(256)
    (path := tmp_path_factory.getbasetemp() / f"mutated{suffix}").write_bytes(data)
    try:
        assert read_image(path).ndim in (2, 3)
    except AamkitError as error:
        assert path.name in str(error)


def test_folders_are_listed_naturally_without_system_files(tmp_path, picture, text):
    for name in ("b/img10.png", "b/img2.PNG", "a/img2.png", "top.jpg"):
        picture(name)
    for name in ("b/._img2.png", "Thumbs.db", "notes.txt", "README", "__MACOSX/a/img2.png", ".cache/x.png"):
        text(name, "junk")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert [image.name for image in list_images(tmp_path)] == ["top.jpg", "a/img2.png", "b/img2.PNG", "b/img10.png"]


def test_repeated_names_from_several_folders_are_told_apart(tmp_path, picture):
    first, _ = picture("left/1.png"), picture("right/1.png")
    listing = list_images([tmp_path / "left", tmp_path / "right", first])
    assert [image.name for image in listing] == ["left/1.png", "right/1.png"]


def test_nothing_to_list_is_an_error(tmp_path):
    with pytest.raises(ImageError, match="holds no images"):
        list_images(tmp_path)
    with pytest.raises(ImageError, match="does not exist"):
        list_images(tmp_path / "absent")
