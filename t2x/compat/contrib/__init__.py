"""The parts of TensorFlow 1.15's `tf.contrib` that Estimator programs commonly use.

`t2x-run` makes this package available as `tf.contrib`. Each name is either an alias of what
TensorFlow or TF-Slim still has, or is implemented here with TensorFlow 1.15's arguments, defaults
and variable names. Any other name raises an error that says what to use.

A module's `__all__`, such as `tf.contrib.rnn.__all__`, lists its names, and internal paths such as
`tensorflow.contrib.rnn.python.ops.core_rnn_cell` can be imported too. An argument that t2x cannot
honour raises an error that names it.

**What is covered**

- `layers`, `slim`, `metrics` and `losses` have TF-Slim's contents, `embed_sequence`, `bow_encoder`,
  and the old feature columns with the layers that read them.
- `framework` has `arg_scope`, `nest`, the variable functions, checkpoint readers and shape checks.
- `data` has what became `tf.data.experimental`, and a few more such as `sliding_window_batch`.
- `training` has the training and evaluation loops, `HParams`, bucketing and
  `GreedyLoadBalancingStrategy`.
- `rnn` has the standard cells; block, fused, layer-normalized, coupled-gate and convolutional
  LSTMs; the block GRU; NAS, SRU, UGRNN and Ind/Indy cells; five wrappers; and bidirectional stacks.
  `cudnn_rnn` has the two `CudnnCompatible` cells.
- `seq2seq` has Luong, Bahdanau and monotonic attention, `AttentionWrapper`, all helpers, the basic
  and beam search decoders and `sequence_loss`. `legacy_seq2seq` has the losses and `rnn_decoder`.
- `estimator` has early stopping, `add_metrics`, the generic canned Estimators, heads,
  `forward_features`, `clip_gradients_by_norm`, and `replicate_model_fn` for one device.
- `learn` has `Estimator`, `SKCompat`, the linear, DNN and combined models, `Experiment`,
  `learn_runner`, `RunConfig`, `ValidationMonitor`, text processors, and readers of CSV and MNIST.
- `opt` has LazyAdam, Nadam, AdaMax, AdamW, MomentumW, LARS and `MovingAverageOptimizer`.
  `mixed_precision` has `LossScaleOptimizer` and its two managers.
- `distribute` has the one-device, mirrored, collective and parameter server strategies. `tpu` has
  `TPUEstimator` and its configuration, for `use_tpu=False`.
- `crf`, `lookup`, `predictor`, `feature_column`, `image` and `nn` have CRFs, tables, predictors,
  sequence columns, projective transforms and `alpha_dropout`.
- `cluster_resolver`, `compiler`, `distributions`, `eager`, `factorization`, `keras`, `lite`,
  `nccl`, `signal`, `staging`, `stateless`, `summary`, `tensorboard` and `util` have what
  TensorFlow, Estimator or TensorBoard kept.

**The largest gaps** are `CudnnLSTM` and `CudnnGRU`; bijectors and further distributions;
`quantize`, `model_pruning`, `gan`, `boosted_trees` and `tensor_forest`; the models of
`legacy_seq2seq`; grid, phased and grouped LSTMs; `layers.shared_embedding_columns`; and
`learn.Experiment` on a cluster. Modules such as `quantize`, `tfprof` and `tensorrt` can still be
imported, so a program runs while the option that needs them is off.

**Surprises that are kept from TensorFlow 1.15**

- `decay_var_list` has no effect in `minimize` of AdamW and MomentumW, and t2x warns. It works in
  `apply_gradients`.
- In `sequence_loss`, an average over one axis cancels a `sum_over_*` of the other.
- In `learn`, `predict` gives only the first batch of an input_fn without queues. Both parts of a
  combined Estimator add to the global step, unless `fix_global_step_increment_bug` is set.

**Differences from TensorFlow 1.15**

- Decoupled weight decay always follows the gradient's computation, where the order was not fixed.
- `VocabularyProcessor.save` writes JSON, and `restore` refuses TensorFlow 1's pickles.
- `learn.datasets.load_dataset` reads only MNIST, from `MNIST-data`, and downloads nothing.

**Agreement.** Each function and class that is implemented here has a case in
`tests/compat/contrib/cases`. A case builds a small graph whose variables get values that depend on
their names. It records the outputs, most gradients, each variable's name, shape and initializer,
and an optimizer's slots after a few steps. Numbers must agree with TensorFlow 1.15 to 1e-4, and
everything else exactly. Random functions are compared where the result does not depend on the draw,
and the strategies are only constructed, on one CPU. The test suite compares all cases but those in
`extra.py`, with a few of the gradients. `scripts/fixtures/contrib_reference.py` records the
reference, and compares all of it.
"""

from t2x.compat.contrib import namespace

namespace.install()
namespace.publish(__name__)
