"""Colour profiles, deep pixels, frames, metadata, and files that are no raster image."""

import io
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from helpers import contents, decode_view, metrics_of, photos
from PIL import EpsImagePlugin, Image, ImageCms

import clt as package
from clt.data.dataset import Blob
from clt.errors import UserError


def saved(picture, kind, **options):
    picture.save(content := io.BytesIO(), kind, **options)
    return Blob("the picture", content.getvalue())


def display_p3():
    """sRGB's curves with P3's primaries, under another name."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(65536 * each) for each in xyz))
    return bytes(profile).replace("sRGB".encode("utf-16-be"), "P3  ".encode("utf-16-be"))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_profile_is_converted_to_srgb(kind):
    # P3's coordinates of sRGB's pure red.
    photo = saved(Image.new("RGB", (16, 16), (234, 51, 35)), kind, icc_profile=display_p3())
    assert decode_view(photo, 16)[8, 8].tolist() == pytest.approx([255, 0, 0], abs=8)


def test_a_transparent_value_of_16_bits_is_white():
    grey = Image.fromarray(np.tile(np.uint16([0, 30000]), (8, 4)))
    assert decode_view(saved(grey, "PNG", transparency=0), 8)[0, 0].tolist() == [255] * 3


@pytest.mark.parametrize(
    ("white", "kind", "suffix"),
    [(255, np.uint16, "png"), (4095, np.uint16, "png"), (2**24 - 1, np.int32, "tif")],
)
def test_deep_images_share_one_stored_range(clt, tiny, recipe, white, kind, suffix):
    rng = np.random.default_rng(0)
    for level, name in enumerate("abc"):
        Path("d", name).mkdir(parents=True)
        for index in range(12):
            grey = (rng.uniform(0, 0.1, (16, 16)) + 0.38 * level) * white
            Image.fromarray(grey.astype(kind)).save(f"d/{name}/{index}.{suffix}")
    simple = recipe({"icarl": {}}, "d", **{"data.validation": 0.25, "train.epochs": 0})
    for command in (["learn", "learned", "d", *tiny], ["run", simple, "--out", "trained"]):
        assert f"{white:,} is white" in clt(*command).err
    assert metrics_of("trained")["tasks"][0]["accuracy"] == 100
    for run in ("learned", "trained"):
        assert package.load(run).viewer.white_level == white
        deep = f"d/b/0.{suffix}"  # by itself, it would seem to have one bit less
        shallow = (np.asarray(Image.open(deep)) / (white + 1) * 256).astype(np.uint8)
        answers = package.load(run).predict([deep, Image.fromarray(shallow)])
        assert answers[0]["top"] == answers[1]["top"]


def test_frames_after_the_first_are_mentioned_once(clt, tiny):
    for file in photos("d", {"a": 2, "b": 2}).rglob("*.png"):
        Image.open(file).save(file, "TIFF", save_all=True, append_images=[Image.new("RGB", (9, 9))])
    assert clt("learn", "run", "d", *tiny).err.count("4 image(s) are stacks or animations") == 1


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_no_metadata_is_stored(clt, recipe, suffix):
    (exif := Image.Exif())[0x010E] = "SECRET"
    for index, file in enumerate(photos("d", {"a": 8, "b": 8}, suffix=suffix, size=(12, 12)).rglob("*.*")):
        Image.open(file).save(file, **({"exif": exif} if index % 2 else {}))
        file.write_bytes(file.read_bytes() + b"SECRET" * (1 - index % 2))
    clt("learn", "run", "d", "--recipe", recipe(**{"data.image_size": 32}))
    assert not [path for path, content in contents("run").items() if b"SECRET" in content]


def test_postscript_is_not_opened(monkeypatch):
    monkeypatch.setattr(
        EpsImagePlugin, "Ghostscript", lambda *_, **__: pytest.fail("Ghostscript was started")
    )
    with pytest.raises(UserError, match="no image in a format that clt opens"):
        decode_view(saved(Image.new("RGB", (8, 8)), "EPS"), 8)


def test_an_image_too_large_for_the_memory_is_named_and_the_rest_go_on(clt, tiny, monkeypatch):
    def load(picture):
        if picture.width == 77:
            raise MemoryError
        return real(picture)

    clt("learn", "run", photos("d", {"a": 2, "b": 2}), *tiny)
    Image.new("RGB", (77, 9)).save("d/a/wide.png")
    real = Image.Image.load
    monkeypatch.setattr(Image.Image, "load", load)
    result = clt("predict", "run", "d", "--csv", code=1)
    assert "wide.png: there is not enough memory" in result.err and len(result.out.splitlines()) == 5


def test_a_pipe_is_no_image():
    os.mkfifo("x.jpg")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match="not a regular file"):
        patch.setattr(Path, "read_bytes", lambda _: pytest.fail("reading it would hang"))
        decode_view("x.jpg", 8)
