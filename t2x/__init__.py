"""Experiments on the real tf.estimator.

Each public name is imported when it is first used, so importing t2x does not import TensorFlow. It
does set four of TensorFlow's environment variables. `t2x.system.process` lists every such change to
the process, and `T2X_CONFIGURE_PROCESS=0` turns them all off.
"""

from typing import TYPE_CHECKING

from t2x.system import lazy, process

if TYPE_CHECKING:
    from t2x import data as data
    from t2x import decoding as decoding
    from t2x import estimator as estimator
    from t2x import layers as layers
    from t2x import metrics as metrics
    from t2x import models as models
    from t2x import pretrained as pretrained
    from t2x import registry as registry
    from t2x.config.hparams import HParams as HParams
    from t2x.config.options import ClusterOptions as ClusterOptions
    from t2x.config.options import DataOptions as DataOptions
    from t2x.config.options import DecodeOptions as DecodeOptions
    from t2x.config.options import DeviceOptions as DeviceOptions
    from t2x.config.options import EvalOptions as EvalOptions
    from t2x.config.options import EvalSet as EvalSet
    from t2x.config.options import TrainOptions as TrainOptions
    from t2x.config.ranges import RangedHParams as RangedHParams
    from t2x.data.problem import Description as Description
    from t2x.data.problem import InputContext as InputContext
    from t2x.data.problem import Problem as Problem
    from t2x.data.record_problem import RecordProblem as RecordProblem
    from t2x.errors import RunError as RunError
    from t2x.errors import UsageError as UsageError
    from t2x.experiment.create import create_experiment as create_experiment
    from t2x.experiment.create import create_experiment_fn as create_experiment_fn
    from t2x.experiment.create import debug as debug
    from t2x.experiment.experiment import T2TExperiment as T2TExperiment
    from t2x.experiment.run_config import create_run_config as create_run_config
    from t2x.export.exporter import Exporter as Exporter
    from t2x.export.exporter import TrainedModel as TrainedModel
    from t2x.export.exporter import export_run as export_run
    from t2x.hooks.trigger import PeriodicHook as PeriodicHook
    from t2x.inference.predictor import Predictor as Predictor
    from t2x.modeling.model import Mean as Mean
    from t2x.modeling.model import Model as Model
    from t2x.pretrained.published import pretrained_hparams as pretrained_hparams
    from t2x.registry import create_hparams as create_hparams
    from t2x.run_dir.callbacks import MetricsCallback as MetricsCallback
    from t2x.tasks.language_modeling import Text2SelfProblem as Text2SelfProblem
    from t2x.tasks.text_classification import Text2ClassProblem as Text2ClassProblem
    from t2x.tasks.translation import Text2TextProblem as Text2TextProblem
    from t2x.training.sizing import Sizing as Sizing

__version__ = "0.1.0"

_WITHOUT_TENSORFLOW = ("t2x.config", "t2x.errors", "t2x.metrics", "t2x.registry")
_NAMES = lazy.LazyNames(__name__, _WITHOUT_TENSORFLOW)

__all__ = sorted(_NAMES.origins)

# TensorFlow reads these as it loads, which may be on the user's very next line.
process.set_tensorflow_defaults()

# A type checker that saw this would accept any misspelled name.
if not TYPE_CHECKING:
    __getattr__ = _NAMES


def __dir__() -> list[str]:
    return __all__
