"""Qwen2: the model, and its adapter for transformers."""
