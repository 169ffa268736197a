"""MPNet: the model, and its adapter for transformers."""
