"""pack_wheel BUILD TORCH_VERSION FOLDER: makes the wheel from a build, and prints its path.

It runs in the environment of tools/env/wheel.yml, whose libraries it bundles.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
ENVIRONMENT = Path(sys.prefix)
PLATFORM = "manylinux_2_34_x86_64"
# These come from torch, except for MPI, which must be the one whose mpirun starts the ranks.
NOT_BUNDLED = ["libtorch*.so", "libc10*.so", "libgomp.so.1", "libmpi.so.*"]
# The conda packages whose code is in the wheel, as libraries or through their headers.
BUNDLED = """cli11 fmt lame libboost-headers libcrc32c libflac libjpeg-turbo libogg libopus libpng
    libprotobuf libsentencepiece libsndfile libvorbis mimalloc mpg123 nlohmann_json soxr spdlog
    tomlplusplus libabseil giflib leptonica lerc libdeflate liblzma libtiff libwebp-base openjpeg
    zstd hdf5 libaec libcurl libnghttp2 libssh2 krb5 keyutils openssl libarchive bzip2 lz4-c
    libxml2-16 libiconv pcre2 libutf8proc libmatio"""
# Plugins are built with the tools of the user's machine.
TOOLCHAIN = """\
# What this trainer builds plugins with. The programs are searched for on PATH.
libtorch=../torch
compiler=c++
cmake=cmake
make=make
generator=Unix Makefiles
"""


def run(*command: str | Path, **variables: str) -> str:
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{done.stderr}error: {' '.join(map(str, command))} failed")
    return done.stdout


def make_relocatable(prefix: Path) -> None:
    """Leaves no folder of this machine in the search paths. auditwheel adds its own folder."""
    run("patchelf", "--set-rpath", "$ORIGIN/../lib:$ORIGIN/../../torch/lib", prefix / "bin/trainer")
    for library in (prefix / "lib").rglob("*.so*"):
        if library.is_symlink():
            library.unlink()
        else:
            relative = os.path.relpath(prefix / "lib", library.parent)
            run("patchelf", "--set-rpath", f"$ORIGIN/{relative}", library)
    (prefix / "lib/cmake/Trainer/toolchain.txt").write_text(TOOLCHAIN)


def copy_licences(target: Path) -> None:
    for file in (ENVIRONMENT / "conda-meta").glob("*.json"):
        package = json.loads(file.read_text())
        if package["name"] in BUNDLED.split():
            texts = Path(package["link"]["source"], "info/licenses")
            shutil.copytree(texts, target / f"{package['name']}-{package['version']}")
    (onednn,) = ENVIRONMENT.glob("lib/python3.??/site-packages/onednn_cpu_gomp-*.dist-info")
    (target / "onednn").mkdir()
    shutil.copy(onednn / "LICENSE.txt", target / "onednn")
    (arrow,) = ENVIRONMENT.glob("lib/python3.??/site-packages/pyarrow-*.dist-info")
    shutil.copytree(arrow / "licenses", target / "arrow")


def write_metadata(tree: Path, version: str, torch: str) -> None:
    folder = tree / f"trainer_cpp-{version}.dist-info"
    copy_licences(folder / "licenses")
    (folder / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: trainer-cpp\nVersion: {version}\n"
        "Summary: A training framework for C++, with models, losses and datasets as plugins\n"
        f"Requires-Python: >=3.10\nRequires-Dist: torch=={torch}\n"
        f"Description-Content-Type: text/markdown\n\n{(SOURCE / 'README.md').read_text()}"
    )
    (folder / "WHEEL").write_text(
        "Wheel-Version: 1.0\nGenerator: tools/wheel\nRoot-Is-Purelib: false\n"
        "Tag: py3-none-linux_x86_64\n"
    )
    (folder / "entry_points.txt").write_text(
        "[console_scripts]\ntrainer = trainer_cpp.__main__:main\n"
    )


def main() -> None:
    build, torch, output = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
    version = f"{run(build / 'bin/trainer', '--version').split()[1]}+torch{torch}"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        prefix = scratch / "tree/trainer_cpp"
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(SOURCE / "tools/python/trainer_cpp", prefix, ignore=ignored)
        (prefix / "torch-version.txt").write_text(f"{torch}\n")
        run("cmake", "--install", build, "--prefix", prefix, "--strip")
        make_relocatable(prefix)
        # It is loaded by name, where auditwheel cannot see it.
        shutil.copy(ENVIRONMENT / "lib/libdnnl.so.3", prefix / "lib")
        write_metadata(prefix.parent, version, torch)

        run("wheel", "pack", prefix.parent, "--dest-dir", scratch)
        (arrow,) = ENVIRONMENT.glob("lib/python3.??/site-packages/pyarrow")
        (packed,) = scratch.glob("*.whl")
        run(
            *("auditwheel", "repair", str(packed), "--wheel-dir", str(scratch / "repaired")),
            *("--plat", PLATFORM, "--only-plat", *(f"--exclude={name}" for name in NOT_BUNDLED)),
            AUDITWHEEL_LD_LIBRARY_PATH=f"{ENVIRONMENT / 'lib'}:{arrow}",
        )
        (wheel,) = (scratch / "repaired").iterdir()
        output.mkdir(parents=True, exist_ok=True)
        # So that trainer_cpp-*.whl names one file.
        for earlier in output.glob("trainer_cpp-*.whl"):
            earlier.unlink()
        print(shutil.move(wheel, output))


if __name__ == "__main__":
    main()
