"""Writes a trained run in a format that loads without t2x. Each format is a registered exporter."""
