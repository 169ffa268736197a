"""A Saver that can also restore a checkpoint which leaves its frozen weights to an earlier one."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from t2x.estimator.types import Session
from t2x.run_dir.checkpoints import Checkpoint


class Saver(tf.compat.v1.train.Saver):  # type: ignore[name-defined]
    """TensorFlow's Saver, for checkpoints with or without a `base`."""

    def restore(self, sess: Session, save_path: str) -> None:
        checkpoint = Checkpoint(Path(save_path))
        if (base := checkpoint.base()) is None:
            return super().restore(sess, save_path)
        # The restore ops read the base, and are fed whatever the checkpoint itself has.
        own, reader = checkpoint.own_names(), checkpoint.reader()
        feeds: dict[object, object] = {self.saver_def.filename_tensor_name: str(base.prefix)}
        scope = self.saver_def.restore_op_name.rpartition("/")[0]
        for op in sess.graph.get_operations():
            if op.type == "RestoreV2" and op.name.startswith(f"{scope}/"):
                names, parts = (tf.get_static_value(each).astype(str) for each in op.inputs[1:])
                for name, part, output in zip(names, parts, op.outputs, strict=True):
                    if name in own:
                        feeds[output] = _part_of(reader.get_tensor(name), part)
        sess.run(self.saver_def.restore_op_name, feeds)


def _part_of(value: np.ndarray, spec: str) -> np.ndarray:
    """Returns the partition that a spec such as "10 4 5,5:0,4" names: a start and a size for each axis."""
    for axis, bounds in enumerate(spec.rpartition(" ")[2].split(":") if spec else ()):
        start, size = map(int, bounds.split(","))
        value = value.take(range(start, start + size), axis)
    return value
