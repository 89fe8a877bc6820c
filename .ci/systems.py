"""The Pythons that the matrix runs on: this one, conda-forge's, Windows' under Wine, and ARM64's under qemu.

Each is set up once in the cache folder, and used again by later runs.
"""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

CACHE = Path(os.environ.get("MATRIX_CACHE") or Path.home() / ".cache" / "plainnet-matrix").resolve()


@dataclass(frozen=True)
class System:
    python: Sequence[str | Path]  # the command that starts it
    destination: Sequence[str | Path]  # uv's flags for installing there
    variables: Mapping[str, str] = field(default_factory=dict)

    def install(self, requirements: Sequence[str], lowest: bool) -> None:
        """Leave only these installed, at the newest or the lowest versions allowed, and what they need."""
        # A package without a wheel would be built for this machine, and not for the one that is emulated.
        flags = ["--quiet", "--exact", "--upgrade", "--only-binary", ":all:"]
        flags += ["--resolution", "lowest-direct" if lowest else "highest"]
        uv("pip", "install", *flags, *self.destination, *requirements)

    def run(self, *arguments: str | Path, folder: Path) -> bool:
        """Whether Python succeeds with these arguments, with none of the caller's settings for Python."""
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        variables.pop("CI", None)  # under which a test that lacks ../shared/data fails, rather than skips
        variables |= {"PYTHONUNBUFFERED": "1", "OMP_WAIT_POLICY": "passive", **self.variables}
        # Python under Wine cannot start with its output in a file, so it gets pipes.
        with subprocess.Popen(
            [*self.python, *arguments],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            for line in process.stdout:
                print(line.decode(errors="replace").rstrip(), flush=True)
        return process.returncode == 0


def call(*command: str | Path, **options: object) -> None:
    subprocess.run(command, check=True, **options)


def made_once(name: str, make: Callable[[Path], None]) -> Path:
    """A folder of the cache. `make` fills it, unless an earlier run finished doing so."""
    folder = CACHE / name
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        make(folder)
        (folder / "ready").touch()
    return folder


def uv(*arguments: str | Path) -> None:
    """uv installs far faster than pip, and can choose the wheels of another system."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--root-user-action=ignore"]
    folder = made_once("uv", lambda folder: call(*pip, "--target", folder, "uv"))
    call(sys.executable, "-m", "uv", *arguments, cwd=folder)


def native(name: str, version: str | None = None) -> System:
    """A virtual environment of this Python, or of conda-forge's build of another version."""
    base = sys.executable
    if version:
        base = made_once(f"python-{version}", lambda folder: _conda_python(folder, version)) / "bin/python"
    folder = made_once(f"venv-{name}", lambda folder: uv("venv", "--quiet", "--python", base, folder))
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    return System([python], ["--python", python], {"PLAINNET_CACHE_DIR": str(folder / "cache")})


def _conda_python(folder: Path, version: str, *flags: str) -> None:
    channel = ["--override-channels", "--channel", "conda-forge"]
    call(
        "micromamba", "create", "--quiet", "--yes", "--prefix", folder, *channel, *flags, f"python={version}"
    )


def _foreign(packages: Path, version: str, platform: str) -> list[str | Path]:
    """uv's flags for a Python that it cannot start."""
    wheels = ["--python-version", version, "--python-platform", platform]
    return ["--python", sys.executable, "--target", packages, *wheels]


def windows() -> System:
    """Python 3.12 for x86-64 Windows. It needs Debian's `wine`, `wine64` and `binutils`."""
    folder = made_once("windows", _set_up_wine)
    destination = _foreign(folder / "python/Lib/site-packages", "3.12", "x86_64-pc-windows-msvc")
    return System(["wine", folder / "python/python.exe"], destination, _wine_variables(folder))


def _wine_variables(folder: Path) -> dict[str, str]:
    overrides = [
        "ucrtbase=native,builtin",  # the C library that comes with Python: Wine's has no complex numbers
        "mscoree,mshtml,winedbg.exe=",  # off: each would open a dialog, and wait
        "mountmgr.sys=",  # off: Wine asks it about every file, which makes an import several times as slow
    ]
    return {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDLLOVERRIDES": ";".join(overrides),
        "WINEDEBUG": "-all",
        "HF_HUB_DISABLE_SYMLINKS": "1",  # Wine says that it has made a link, and makes none
        "KMP_AFFINITY": "disabled",  # PyTorch's OpenMP would ask for a map of the cores that Wine lacks
        "PLAINNET_CACHE_DIR": "",  # so the kernels go where they do for a user of Windows
    }


def _set_up_wine(folder: Path) -> None:
    _conda_python(folder / "python", "3.12", "--platform", "win-64")
    call("wine", "winecfg", "-v", "win10", env=os.environ | _wine_variables(folder))

    # Two gaps in Wine 8. Its WMI ends the process that asks it, and Python manages without this module.
    (folder / "python/DLLs/_wmi.pyd").unlink()
    # Rust takes random bytes from a library that Wine 8 lacks. This one passes the call to an older one.
    exports = folder / "bcryptprimitives.def"
    exports.write_text("EXPORTS ProcessPrng=advapi32.SystemFunction036\n")
    library = folder / "wine/drive_c/windows/system32/bcryptprimitives.dll"
    call("ld", "-m", "i386pep", "--dll", "--entry", "0", "--output", library, exports)


def arm64() -> System:
    """Python 3.11 for ARM64 Linux. It needs Debian 12, whose packages it unpacks without installing any."""
    folder = made_once("arm64", _set_up_qemu)
    destination = _foreign(folder / "root/usr/lib/python3/dist-packages", "3.11", "aarch64-manylinux_2_36")
    return System(
        [folder / "root/usr/bin/python"], destination, {"PLAINNET_CACHE_DIR": str(folder / "cache")}
    )


def _set_up_qemu(folder: Path) -> None:
    root = folder / "root"
    _unpack_debian("amd64", ["qemu-user-static"], folder / "qemu")
    _unpack_debian("arm64", ["python3.11", "libstdc++6", "libgomp1", "tzdata"], root)
    # Python is told that this script is its own program, so the processes that it starts are emulated too.
    script = root / "usr/bin/python"
    qemu = [folder / "qemu/usr/bin/qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", root, "-0", script]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, [*qemu, f"{script}3.11"]))} "$@"\n')
    script.chmod(0o755)


def _unpack_debian(architecture: str, packages: Sequence[str], root: Path) -> None:
    """These packages and all that they need. apt gets a state of its own, in which nothing is installed."""
    state = root / "apt"
    for part in ("lists", "archives"):
        (state / part / "partial").mkdir(parents=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Install-Recommends": "false",
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
    }
    apt = ["apt-get", "-qq", *(f"--option={name}={value}" for name, value in settings.items())]
    call(*apt, "update")
    call(*apt, "install", "--download-only", *packages)
    for package in state.glob("archives/*.deb"):
        call("dpkg", "--extract", package, root)
    shutil.rmtree(state)
