"""Qwen3: the model, and its adapter for transformers."""
