"""Virtual environments for the scripts that need another Python or another TensorFlow."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

# Tensor2Tensor declares no upper bounds, so its dependencies are pinned here.
_T2T_PINNED = (
    "tensorflow==1.15.5 protobuf<3.21 numpy<1.19 h5py==2.10.0 tensorflow-probability==0.7.0"
    " tensorflow-datasets==3.2.1 tensorflow-metadata==0.30.0 tensorflow-gan==2.0.0"
    " tensorflow-hub==0.9.0 mesh-tensorflow==0.1.21 kfac==0.2.0 gym==0.17.3 cloudpickle==1.3.0"
    " opencv-python-headless==4.5.5.64"
)
_T2T_LOOSE = (
    "bz2file future gin-config google-api-python-client oauth2client pillow pypng requests scipy"
    " sympy tf-slim tqdm"
)


def find_python(version: str) -> str:
    """Returns an interpreter of that minor version: this one, or one from pyenv or the PATH."""
    if version == THIS_PYTHON:
        return sys.executable
    if shutil.which("pyenv"):
        home = subprocess.check_output(["pyenv", "root"], text=True).strip()
        if found := sorted(Path(home, "versions").glob(f"{version}.*/bin/python")):
            return str(found[-1])
    return shutil.which(f"python{version}") or sys.exit(f"Install Python {version} to run this.")


def environment(folder: Path, python: str, *installs: Sequence[str]) -> Path:
    """Returns an environment's bin/. On first use it runs `pip install` for each of `installs`."""
    done, wanted = folder / "installed.txt", repr((python, installs))
    if not done.exists() or done.read_text() != wanted:
        print(f"Installing into {folder}", flush=True)
        subprocess.run([find_python(python), "-m", "venv", "--clear", folder], check=True)
        for arguments in installs:
            subprocess.run([folder / "bin/pip", "install", "--quiet", *arguments], check=True)
        done.write_text(wanted)
    return folder / "bin"


def tensor2tensor(work: Path) -> Path:
    """Returns the bin/ of an environment with Tensor2Tensor's last release."""
    dependencies = f"{_T2T_PINNED} {_T2T_LOOSE}".split()
    packages = ["--no-deps", "tensor2tensor==1.15.7", "dopamine-rl==3.0.1"]
    return environment(work / "env-t2t", "3.7", dependencies, packages)


def opennmt(work: Path) -> Path:
    """Returns the bin/ of an environment with OpenNMT-tf."""
    return environment(
        work / "env-opennmt", "3.11", ["OpenNMT-tf[tensorflow]==2.32.0", "setuptools"]
    )
