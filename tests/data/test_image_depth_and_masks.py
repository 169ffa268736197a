"""Images of more than 8 bits, damaged masks, and images of several sizes."""

import json
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import records, train

import t2x
from t2x.cli import exporter
from t2x.data.files import images
from t2x.tasks.lookup import make_problem

DEEP = np.random.default_rng(0).integers(0, 1 << 16, (5, 7, 3), np.uint16)


def tiff(pixels, order, compress):
    """Pillow cannot write 16-bit colour."""
    data = pixels.astype(f"{order}u2").tobytes()
    data = zlib.compress(data) if compress else data
    height, width = pixels.shape[:2]
    tags = {256: width, 257: height, 258: 16, 259: 8 if compress else 1, 262: 2, 273: 8, 277: 3}
    tags.update({278: height, 279: len(data)})
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, n, 0) for tag, n in tags.items())
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(data))
    return head + data + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_16_bit_png_keeps_every_bit(channels):
    colours = DEEP[..., : 1 if channels < 3 else 3]
    opaque = np.full((5, 7, 1 - channels % 2), 65535, np.uint16)
    Path("a.png").write_bytes(tf.io.encode_png(np.concatenate([colours, opaque], 2)).numpy())
    assert images.pixel_type("a.png") == "uint16"
    assert (images.read_pixels("a.png", "uint16") == colours).all()


@pytest.mark.parametrize(
    "data",
    [
        *(tiff(DEEP, order, compress) for order in "<>" for compress in (False, True)),
        b"P6 7 5 65535\n" + DEEP.astype(">u2").tobytes(),
    ],
    ids=range(5),
)
def test_16_bit_colour_in_other_formats(data):
    Path("a").write_bytes(data)
    assert images.pixel_type("a") == "uint16"
    np.testing.assert_array_equal(images.read_pixels("a", "uint16"), DEEP)


def disc(n, size=(32, 32)):
    rows, columns = np.mgrid[: size[0], : size[1]]
    y, x = np.random.default_rng(n).integers(8, 24, 2)
    return (rows - y) ** 2 + (columns - x) ** 2 < 36


def write_pairs(image, mask, count=6, image_suffix="png", mask_suffix="png"):
    for folder, make, suffix in [("images", image, image_suffix), ("masks", mask, mask_suffix)]:
        Path("d", folder).mkdir(parents=True)
        for n in range(count):
            Image.fromarray(make(n)).save(f"d/{folder}/{n}.{suffix}")


def white_disc(n):
    return disc(n).astype(np.uint8) * 255


def prepared(options="", assets=None):
    made = make_problem("segment_images", t2x.DataOptions(train_data="d", problem_options=options))
    made.prepare(assets)
    return made


def first_targets(problem):
    sample = {
        "image": "d/images/0.png",
        "annotation": "d/masks/0." + next(Path("d/masks").iterdir()).suffix[1:],
    }
    return next(problem.encode_samples([sample], "train"))["targets"]


@pytest.mark.parametrize("scale", [1e-4, -1000.0])
def test_float_images_keep_their_values(scale):
    write_pairs(lambda n: disc(n) * np.float32(scale), white_disc, image_suffix="tif")
    problem = prepared()
    pixels = problem.encode(["d/images/0.tif"])["inputs"][0, ..., 0]
    np.testing.assert_allclose(pixels, disc(0) * scale, 1e-6)
    assert problem.describe().deviation == pytest.approx(pixels.std(), rel=0.01)
    with pytest.raises(t2x.UsageError, match="NaN"):
        problem.encode([np.full((4, 4), np.nan)])


def test_jpeg_masks_in_black_and_white_give_two_classes(said):
    write_pairs(white_disc, white_disc, mask_suffix="jpg")
    problem = prepared()
    assert problem.describe().num_classes == 2 and "JPEG" in said()
    np.testing.assert_array_equal(first_targets(problem), disc(0))


@pytest.mark.parametrize("how", ["BOX", "BILINEAR", "LANCZOS"])
def test_smoothed_masks_give_two_classes(how):
    def smoothed(n):
        rows, columns = np.mgrid[:64, :64]
        large = ((rows - 30 - n) ** 2 + (columns - 31) ** 2 < 400).astype(np.uint8) * 255
        return np.asarray(Image.fromarray(large).resize((32, 32), Image.Resampling[how]))

    write_pairs(white_disc, smoothed)
    assert prepared().describe().num_classes == 2


@pytest.mark.parametrize(
    ("colours", "option"),
    [
        ([0, 128, 255], "[0,128,255]"),
        ([[0, 0, 0], [0, 0, 255], [255, 0, 0]], "[0,#0000ff,#ff0000]"),
    ],
)
def test_jpeg_masks_of_more_classes_need_their_colours(colours, option):
    def classes(n):
        return np.where(disc(n), 2, np.arange(32) < 16)

    write_pairs(white_disc, lambda n: np.array(colours, np.uint8)[classes(n)], mask_suffix="jpg")
    with pytest.raises(t2x.UsageError, match=r"is a JPEG file.*colours="):
        prepared()
    assert (first_targets(prepared(f"colours={option}")) == classes(0)).mean() > 0.98


def test_thin_classes_are_not_taken_for_noise():
    def lines(n):
        mask = disc(n).astype(np.uint8)
        mask[[0, 2, 28, 30]] = np.array([2, 3, 4, 255])[:, None]
        return mask

    write_pairs(white_disc, lines)
    assert prepared().describe().num_classes == 6


def test_the_hold_out_leaves_every_class_of_the_masks_in_training():
    write_pairs(white_disc, lambda n: disc(n).astype(np.uint8) * min(n, 4))
    assert prepared().describe().num_classes == 5


def test_assets_without_a_dtype_stay_at_8_bits():
    write_pairs(lambda n: disc(n) * np.uint16(514), white_disc)
    old = Path(shutil.copytree(prepared().assets, "old"))
    (old / "image.json").write_text('{"shape": [32, 32, 1], "mean": 0, "deviation": 1}')
    assert prepared(assets=old).encode(["d/images/0.png"])["inputs"].max() == 2
    assert prepared().encode(["d/images/0.png"])["inputs"].max() == 514


@pytest.mark.slow
def test_dim_16_bit_images_of_several_sizes_train_decode_and_export():
    def shape(n):
        return disc(n) if n % 4 else disc(n).repeat(2, 0).repeat(3, 1)

    def counts(n):
        noise = np.random.default_rng(n).integers(0, 8, shape(n).shape)
        return (20 + 90 * shape(n) + noise).astype(np.uint16)

    write_pairs(counts, lambda n: shape(n).astype(np.uint8) * 255, 12)
    given = {"model": "unet", "hparams_set": "unet_small", "problem": "segment_images"}
    given.update(hparams="filters=[4],learning_rate=0.02", train_steps=60, local_eval_frequency=0)
    train(**given, train_data="d", eval_set="name=all,split=train,qualitative=true")
    scores = records("run")[-1]
    assert scores["mean_iou"] > 0.9 and scores["scored_at"] == "32 × 32"
    shown = Path("run/qualitative/all")
    sizes = {Image.open(file).size for file in shown.glob("*.png")}
    assert sizes == {(3 * 32 + 8, 32), (3 * 96 + 8, 64)}
    assert "outputs" not in json.loads(next(shown.glob("*.jsonl")).read_text().splitlines()[0])
    masks = t2x.Predictor("run").predict(["d/images/0.png", counts(1)])
    for n, mask in enumerate(masks):
        assert ((mask[..., 0] > 0) == shape(n)).mean() > 0.98
    assert exporter.main(["--output_dir=run", "--export_dir=served"]) == 0
    served = tf.saved_model.load("served/60").signatures["serving_default"]
    found = served(inputs=tf.constant(counts(1)[None, ..., None]))["outputs"].numpy()
    np.testing.assert_array_equal(found[0], masks[1][..., 0] > 0)
