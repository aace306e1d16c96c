import io

import numpy as np
import pytest
import simplejpeg
import torch
from helpers import decode_view
from PIL import Image, ImageOps
from torchvision import transforms
from torchvision.transforms import RandomResizedCrop

from clt.api import AUGMENTERS, Batch
from clt.data.boxes import DRAWS_PER_BOX, random_box
from clt.data.dataset import Blob
from clt.data.decoding import Viewer
from clt.errors import UserError


def saved(picture, kind, **options):
    picture.save(content := io.BytesIO(), kind, **options)
    return Blob("the picture", content.getvalue())


def photo(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)).resize(
        (width, height), Image.BICUBIC
    )


def noise(count=64, size=16):
    return torch.randint(1, 256, (count, 3, size, size), generator=torch.Generator().manual_seed(0)).byte()


@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"progressive": True}])
def test_decoding_part_of_a_jpeg_gives_the_pixels_of_decoding_all(options):
    jpeg = saved(photo(150, 190), "JPEG", **options)
    whole = np.asarray(Image.open(io.BytesIO(jpeg.content)))
    for draws in np.random.default_rng(0).random((30, DRAWS_PER_BOX)):
        assert (decode_view(jpeg, 96, draws).int() - decode_view(whole, 96, draws)).abs().max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_photos_come_upright_at_any_reduction(orientation, kind):
    (exif := Image.Exif())[0x0112] = orientation
    image = saved(photo(810, 610), kind, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(image.content))))
    # A reduced image is cropped up to a pixel off. A wrong turn would differ by about 70.
    for draws in [None, *np.random.default_rng(0).random((3, DRAWS_PER_BOX))]:
        assert (decode_view(image, 72, draws).float() - decode_view(upright, 72, draws)).abs().mean() < 6


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "expected"),
    [
        ("CMYK", (0, 255, 255, 0), "JPEG", [255, 0, 0]),
        ("L", 90, "JPEG", [90] * 3),
        ("P", (0, 255, 0), "GIF", [0, 255, 0]),
        ("RGBA", (0, 0, 0, 0), "PNG", [255] * 3),
        ("I;16", 0x8000, "PNG", [128] * 3),
    ],
)
def test_every_mode_becomes_rgb(mode, colour, kind, expected):
    view = decode_view(saved(Image.new(mode, (8, 8), colour), kind), 8, None)
    assert view[4, 4].tolist() == pytest.approx(expected, abs=2)


def test_a_jpeg_with_rare_chroma_sampling_is_read():
    content = saved(Image.new("RGB", (96, 96), (128, 128, 128)), "JPEG", subsampling=0).content
    # Samples the second component more finely than the first, which no named scheme does.
    rare = content.replace(b"\x01\x11\x00\x02\x11\x01", b"\x01\x11\x00\x02\x21\x01", 1)
    with pytest.raises(ValueError, match="subsampling"):
        simplejpeg.decode_jpeg(rare)
    expected = np.asarray(Image.open(io.BytesIO(rare)))
    assert decode_view(Blob("rare", rare), 96, None).equal(decode_view(expected, 96, None))


def test_half_a_jpeg_is_named():
    content = saved(photo(200, 200), "JPEG").content
    for broken in (content[: len(content) // 2], b"not an image"):
        with pytest.raises(UserError, match=r"cat\.jpg"):
            decode_view(Blob("cat.jpg", broken), 96, None)


def test_random_boxes_are_distributed_like_torchvisions():
    torch.manual_seed(0)
    ours = np.array(
        [random_box(500, 300, draws) for draws in np.random.default_rng(0).random((3000, DRAWS_PER_BOX))]
    )
    theirs = np.array(
        [RandomResizedCrop.get_params(torch.empty(1, 300, 500), (0.08, 1), (3 / 4, 4 / 3)) for _ in ours]
    )
    for statistic in (np.mean, np.std):
        assert statistic(ours, axis=0) == pytest.approx(statistic(theirs[:, [1, 0, 3, 2]], axis=0), rel=0.08)


def test_a_small_crop_is_a_window_of_the_padded_image():
    images = noise()
    padded, found = torch.nn.functional.pad(images, (2, 2, 2, 2)), []
    for source, cropped in zip(padded, AUGMENTERS["crop"](images, np.random.default_rng(0)), strict=True):
        (shift,) = [
            (y, x) for y in range(5) for x in range(5) if source[:, y : y + 16, x : x + 16].equal(cropped)
        ]
        found.append(shift)
    assert {y for y, _ in found} == {x for _, x in found} == set(range(5))


def test_each_image_is_flipped_or_left():
    images = noise()
    result = AUGMENTERS["flip"](images, np.random.default_rng(0))
    flipped, left = ((result == other).flatten(1).all(1) for other in (images.flip(-1), images))
    assert (flipped != left).all()
    assert 20 < flipped.sum() < 44


@pytest.mark.parametrize("size", [16, 80])
@pytest.mark.parametrize("name", AUGMENTERS)
def test_augmenters_draw_for_each_image_and_leave_their_input(name, size):
    images = noise(1, size).repeat(32, 1, 1, 1)
    result = AUGMENTERS[name](images, np.random.default_rng(0))
    assert (result.shape, result.dtype) == (images.shape, torch.uint8)
    assert images.equal(noise(1, size).expand_as(images))
    assert len(result.unique(dim=0)) > 1
    assert result.equal(AUGMENTERS[name](images, np.random.default_rng(0)))


@pytest.mark.parametrize(("mixup", "cutmix"), [(0.8, 0), (0, 1)])
def test_a_mixed_image_holds_each_label_by_its_share(mixup, cutmix):
    labels = torch.arange(8)
    images = (labels * 30).byte().view(-1, 1, 1, 1).repeat(1, 3, 16, 16)
    batch = Batch(images, labels, labels < 3, labels, labels.clone(), torch.ones(8))
    batch.mix(np.arange(3, 8), np.random.default_rng(0), mixup, cutmix)
    expected = 30 * (batch.own_share * labels + (1 - batch.own_share) * batch.partner_labels)
    assert batch.images.float().mean((1, 2, 3)).tolist() == pytest.approx(expected.tolist(), abs=0.51)
    assert batch.own_share[:3].eq(1).all()
    assert batch.own_share[3:].lt(1).any()
    assert batch.partner_labels[3:].ge(3).all()


@pytest.mark.parametrize("shape", [(32, 32), (30, 47), (51, 20)])
def test_resize_first_gives_torchvisions_test_view(shape):
    pixels = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    theirs = transforms.Compose([transforms.Resize(109, Image.Resampling.BICUBIC), transforms.CenterCrop(96)])
    view = Viewer(96, 0.875, "resize_first", "bicubic")(pixels).numpy().astype(int)
    assert np.abs(view - np.asarray(theirs(Image.fromarray(pixels)))).max() <= 1
