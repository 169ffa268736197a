"""Builds an experiment and runs its schedules."""
