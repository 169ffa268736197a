"""Hparam sweeps: each trial is an ordinary run."""
