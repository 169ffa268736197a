"""From a registered model to a model_fn: steps, optimizers, layers and search."""
