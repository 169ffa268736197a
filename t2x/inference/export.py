"""Writes a SavedModel that loads without t2x."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from t2x import disk, estimator
from t2x.errors import UsageError
from t2x.estimator.internals import function_nodes
from t2x.inference.kept_graph import KeptGraph
from t2x.modeling.recipe import Recipe
from t2x.run_dir.checkpoints import Checkpoint

_saved_model = tf.compat.v1.saved_model
_DEFAULT = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY


def export(recipe: Recipe, config: Any, checkpoint: Checkpoint, folder: Path) -> Path:
    """Exports to FOLDER/STEP, the layout that TensorFlow Serving watches, and returns that path."""
    receivers: dict[str, tf.Tensor] = {}

    def make_inputs() -> tuple[Any, None]:
        named, features = recipe.problem.serving_inputs(recipe.hparams)
        receivers.update(named)
        return features, None

    kept, target = KeptGraph(recipe, "infer", make_inputs, config), folder / str(checkpoint.step)
    with kept.session, kept.graph.as_default(), disk.replacing(target) as partial:
        kept.restore(checkpoint)
        outputs = _outputs(kept.spec)
        outputs[_DEFAULT] = recipe.problem.serving_outputs(outputs[_DEFAULT])
        _refuse_python(kept.graph)
        builder = _saved_model.Builder(str(partial))
        builder.add_meta_graph_and_variables(
            kept.session,
            [tf.saved_model.SERVING],
            {key: _saved_model.predict_signature_def(receivers, o) for key, o in outputs.items()},
            assets_collection=kept.graph.get_collection(tf.compat.v1.GraphKeys.ASSET_FILEPATHS),
            clear_devices=True,
            main_op=tf.compat.v1.train.Scaffold.default_local_init_op(),
            strip_default_attrs=True,
        )
        builder.save()
    return target


def _outputs(spec: Any) -> dict[str, dict[str, tf.Tensor]]:
    """By signature: a model_fn's own PredictOutputs, and by default the predictions."""
    found = {
        key: output.outputs
        for key, output in spec.export_outputs.items()
        if isinstance(output, estimator.export.PredictOutput)
    }
    predictions = spec.predictions
    named = predictions if isinstance(predictions, dict) else {"outputs": predictions}
    is_bare = _DEFAULT not in found or found[_DEFAULT].get("output") is predictions
    return {**found, _DEFAULT: named} if is_bare else found


def _refuse_python(graph: tf.Graph) -> None:
    kinds = [(op.name, op.type) for op in graph.get_operations()]
    for name, kind in [*kinds, *((node.name, node.op) for node in function_nodes(graph))]:
        if "PyFunc" in kind:
            raise UsageError(
                f"The model calls Python to predict ({name}), which an export cannot hold. Write"
                " that part in TensorFlow ops, or use t2x.Predictor."
            )
