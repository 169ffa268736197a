"""Reads the records, vocabularies and models that Tensor2Tensor wrote, without its package."""
