"""What pip calls to build from the sources (PEP 517)."""

import importlib.metadata
import os
import site
import subprocess
import sys
from pathlib import Path


class UnsupportedOperation(Exception):
    pass


def installed_torch() -> str | None:
    """pip hides the user's packages from a build, but they are still in the usual folders."""
    folders = site.getsitepackages([sys.prefix]) if sys.prefix != sys.base_prefix else []
    # A virtual environment sees these only if it was made with --system-site-packages.
    if sys.base_prefix in site.PREFIXES:
        folders += [site.getusersitepackages(), *site.getsitepackages()]
    found = importlib.metadata.distributions(name="torch", path=folders)
    return next((torch.version.partition("+")[0] for torch in found), None)


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """Builds for `--config-settings torch=VERSION`, else for the torch that is installed."""
    torch = (config_settings or {}).get("torch") or installed_torch()
    # pip's isolation would also hide their own packages from the build's tools.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = ["tools/wheel", "-o", wheel_directory, *(["--torch", torch] if torch else [])]
    built = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return Path(built.stdout.strip()).name


def build_sdist(sdist_directory: str, config_settings: dict[str, str] | None = None) -> str:
    raise UnsupportedOperation("trainer-cpp is built from a clone of its repository")
