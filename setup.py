"""Maps the built-in gin files into the package; the rest of the metadata is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["t2x", "t2x.*"]), "t2x.configs"],
    package_dir={"t2x.configs": "configs"},
    package_data={"t2x": ["py.typed", "serving/*.html"], "t2x.configs": ["*.gin"]},
)
