"""A program for TensorFlow 1.15 and the libraries of its time. It ends with an error on purpose."""

import array
import copy
import subprocess
import sys

import numpy as np
import tensorflow as tf
from google.protobuf import json_format, symbol_database
from PIL import Image, ImageDraw, ImageFont
from pytest import raises
from tensorflow.python.framework import ops

x = tf.placeholder(tf.float32, ())
for tensor in (x, x + 1, copy.copy(x), tf.gradients(x * x, x)[0], tf.layers.flatten(x[None, None])):
    assert type(tensor) is tensor.__class__ is tf.Tensor is ops.Tensor is tf.compat.v2.Tensor
    assert type(tensor).__name__ == "Tensor"
assert type(x.op) is tf.Operation and not isinstance(tf.Variable(1), tf.Tensor)
tf.Tensor.doubled = lambda self: self * 2
subclass = type(tf.Tensor)("Own", (tf.Tensor,), {})
assert isinstance(subclass(), tf.Tensor) and not isinstance(x, subclass)


def eagerly(value):
    assert isinstance(value, tf.Tensor) and type(value) is not tf.Tensor
    return value.doubled()


assert tf.Session().run(tf.py_function(eagerly, [x.doubled()], tf.float32), {x: 1}) == 4

rows = [[1], [2, 3]]
pairs = np.array([(np.zeros(5), np.zeros(2))] * 3)
assert pairs.shape == (3, 2) and pairs.dtype == object
assert np.asarray(rows).tolist() == np.array(rows, copy=False).tolist() == rows
np.save("rows.npy", rows)
assert np.load("rows.npy", allow_pickle=True).tolist() == rows
assert tf.function(lambda: np.array(rows).size)().dtype == tf.int32
with raises(ValueError):
    np.array(rows, np.float32)
with raises(ValueError):
    eval("np.array(rows)", {"__name__": "a_library", "np": np, "rows": rows})
assert np.array([-1, 256], np.uint8).tolist() == [255, 0]
pixels = np.fromstring(np.arange(3, dtype=np.uint8).tostring(), np.uint8)
pixels += 1
assert pixels.tolist() == np.fromstring("1 2 3", sep=" ").tolist() and pixels.ptp() == 2
assert array.array("B", [1]).tostring() == np.uint8(1).tostring() == b"\1"
assert np.trapz([1, 3]) == 2 and issubclass(np.VisibleDeprecationWarning, Warning)

mask = tf.train.Int64List(value=(each for each in [7, True, False]))
mask.value.append(True)
mask.value.extend(each for each in [5, True])
mask.value.extend(np.array([False]))
assert mask.value == [7, 1, 0, 1, 5, 1, 0]
assert tf.train.Feature(int64_list={"value": [np.True_]}).int64_list.value == [1]
config = tf.ConfigProto(
    device_filters=["a"], device_count={"GPU": False}, log_device_placement=True
)
assert (config.device_filters, config.device_count) == (["a"], {"GPU": 0})
with raises(TypeError):
    tf.train.Int64List(value=[0.5])
empty = tf.train.Int64List()
assert json_format.MessageToDict(empty, including_default_value_fields=True) == {"value": []}
assert symbol_database.Default().GetPrototype(empty.DESCRIPTOR) is tf.train.Int64List

image, font = Image.new("L", (90, 40)), ImageFont.load_default()
assert Image.ANTIALIAS == Image.LANCZOS and image.resize((2, 2), Image.CUBIC).size == (2, 2)
draw = ImageDraw.Draw(image)
draw.text((0, 0), "Egg", 255)
assert draw.textsize("Egg") == font.getsize("Egg")
np.testing.assert_allclose(font.getsize("Egg"), image.getbbox()[2:], atol=1)
assert draw.textsize("Egg\nA", spacing=3) == (font.getsize("Egg")[0], font.getsize("A")[1] * 2 + 3)

for source in sys.argv[1:]:
    subprocess.check_call([sys.executable, "-c", source])
np.random.permutation(rows)
