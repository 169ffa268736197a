"""Graphs that are built once and used for many checkpoints."""
