"""Summaries of runs, read from their files without TensorFlow."""
