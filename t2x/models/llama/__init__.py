"""Llama: the model, its hparams set, and its adapters for transformers and CTranslate2."""
