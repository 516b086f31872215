import struct
import sys
import zlib
from pathlib import PureWindowsPath

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from aamkit.core.errors import AamkitError, ImageError, LimitError
from aamkit.core.labels import Spacing
from aamkit.core.pixels import to_grey, to_rgb
from aamkit.io.images import (
    distinct_names,
    image_size,
    imagej_scale,
    is_overlay,
    list_images,
    load_image,
    read_header,
    read_image,
    read_reduced,
    read_spacing,
    write_image,
)

GREY = np.add.outer(4 * np.arange(24), 4 * np.arange(40)).astype(np.uint8)
RGB = np.dstack([GREY, GREY[::-1], 255 - GREY])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_to_pixels_and_size(tmp_path, suffix, orientation):
    image = Image.fromarray(RGB)
    image.getexif()[0x0112] = orientation
    image.save(path := tmp_path / f"turned.{suffix}", exif=image.getexif(), quality=98, subsampling=0)
    upright = ImageOps.exif_transpose(image)
    assert read_header(path) == (upright.size, None, orientation)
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


DEEP = RGB * np.uint16(257)
PLANAR = {"photometric": "rgb", "planarconfig": "separate"}


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (np.moveaxis(DEEP, 2, 0), PLANAR),
        (np.moveaxis(RGB / np.float32(255), 2, 0), PLANAR | {"compression": "zlib"}),
        (np.moveaxis(DEEP, 2, 0), {"imagej": True, "metadata": {"axes": "CYX", "mode": "composite"}}),
        (np.moveaxis(DEEP, 2, 0), {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}}),
        (np.dstack([RGB, GREY // 2]), {"extrasamples": ["unassalpha"]}),
        (RGB, {"compression": "zstd", "tile": (16, 16)}),
        (DEEP, {"compression": "lzma", "byteorder": ">", "bigtiff": True}),
        (RGB, {"compression": "jpeg", "compressionargs": {"level": 100}, "subsampling": (1, 1)}),
        ((RGB / 255).astype(np.float16), {"photometric": "rgb"}),
        (np.dstack([255 - RGB, 0 * GREY]), {"photometric": "separated"}),
    ],
)
def test_every_layout_of_tiff_gives_the_same_colours(tmp_path, pixels, options):
    tifffile.imwrite(path := tmp_path / "a.tif", pixels, **options)
    assert np.abs(to_rgb(read_image(path)) - RGB.astype(int)).max() <= 2 * (options.get("compression") == "jpeg")
    assert image_size(path) == (40, 24)


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535), np.float32(1)])
def test_a_tiff_in_which_zero_is_white_is_inverted(tmp_path, white):
    pixels = (255 - GREY) * (white / 255)
    tifffile.imwrite(tmp_path / "a.tif", (pixels + (white > 1) / 2).astype(white.dtype), photometric="miniswhite")
    assert np.array_equal(to_grey(read_image(tmp_path / "a.tif")), GREY)


def test_a_tiff_with_a_palette_or_a_thumbnail_is_one_image(tmp_path):
    image = Image.fromarray(RGB).convert("P")
    image.save(tmp_path / "a.tif", save_all=True, append_images=[image.resize((10, 6))])
    assert np.array_equal(read_image(tmp_path / "a.tif"), image.convert("RGB"))


@pytest.mark.parametrize(
    ("options", "measured", "trusted"),
    [
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "micron"}}, Spacing(0.25, 0.5, "um"), True),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": r"\u00B5m"}}, Spacing(0.25, 0.25, "um"), True),
        (
            {"imagej": True, "resolution": (200, 200), "metadata": {"unit": "inch"}},
            Spacing(0.005, 0.005, "inch"),
            False,
        ),
        ({"resolution": (50, 50), "resolutionunit": "centimeter"}, Spacing(0.02, 0.02, "cm"), False),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None, False),
        ({"imagej": True}, None, False),
    ],
)
def test_only_a_calibration_by_imagej_is_a_spacing(tmp_path, options, measured, trusted):
    tifffile.imwrite(path := tmp_path / "a.tif", GREY, **options)
    assert (imagej_scale(path), read_spacing(path)) == (measured, measured if trusted else None)


def test_a_png_whose_exif_follows_its_pixels_is_turned(tmp_path):
    tags = Image.Exif()
    tags[0x0112] = 6
    chunk, data = b"eXIf" + tags.tobytes()[6:], cv2.imencode(".png", GREY)[1].tobytes()
    late = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    (path := tmp_path / "a.png").write_bytes(data[:-12] + late + data[-12:])
    assert image_size(path) == (24, 40)
    assert np.array_equal(read_image(path), np.rot90(GREY, -1))


def test_heic_is_upright_and_names_its_extra(tmp_path, monkeypatch):
    heif = pytest.importorskip("pillow_heif")
    image = Image.fromarray(RGB)
    image.getexif()[0x0112] = 6
    stored = heif.from_bytes("RGB", image.size, image.tobytes())
    stored.save(path := tmp_path / "a.HEIC", quality=95, chroma=444, exif=image.getexif().tobytes())
    assert image_size(path) == (24, 40)
    assert np.abs(read_image(path) - np.rot90(RGB, -1).astype(int)).mean() < 3
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImageError, match=r"aamkit\[heic\]"):
        read_image(path)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("shrink", "step"), [(1.9, 1), (2, 2), (5, 4), (30, 8)])
def test_a_reduced_jpeg_says_exactly_where_its_pixels_lie(tmp_path, orientation, shrink, step):
    def centre(pixels):
        moments = cv2.moments(np.maximum(pixels.astype(np.float32) - 10, 0))
        return np.array([moments["m10"], moments["m01"]]) / moments["m00"]

    rows, columns = np.mgrid[:157, :203]
    image = Image.fromarray((250 * np.exp(-((columns - 120.3) ** 2 + (rows - 66.6) ** 2) / 600)).astype(np.uint8))
    image.getexif()[0x0112] = orientation
    image.convert("RGB").save(path := tmp_path / "a.jpg", exif=image.getexif(), quality=95)
    small = read_reduced(path, lambda size: shrink)
    assert small.step == step
    assert small.origin + step * centre(to_grey(small.pixels)) == pytest.approx(
        centre(to_grey(read_image(path))), abs=0.1
    )


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_overlays_are_known_again_and_not_listed_below_the_originals(tmp_path, suffix):
    write_image(original := tmp_path / f"a.{suffix}", RGB)
    write_image(overlay := tmp_path / "overlays" / f"a.{suffix}", RGB, overlay=True)
    assert is_overlay(overlay) and not is_overlay(original)
    assert np.array_equal(read_image(overlay), read_image(original))
    assert [image.path for image in (*list_images(tmp_path), *list_images(overlay.parent))] == [original, overlay]


def test_namesakes_on_two_drives_are_told_apart():
    paths = [PureWindowsPath(path) for path in (r"C:\wings\1.jpg", r"D:\wings\1.jpg", r"\\lab\share\1.jpg")]
    assert distinct_names(paths) == ["C/wings/1.jpg", "D/wings/1.jpg", "lab/share/1.jpg"]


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
