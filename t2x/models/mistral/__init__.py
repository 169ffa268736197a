"""Mistral: the model, its hparams set, and its adapter for transformers."""
