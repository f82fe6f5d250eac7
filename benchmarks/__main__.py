"""Run the benchmarks named on the command line, or all that need no GPU."""

import argparse
import pkgutil
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

SUPPORT = {"__main__", "cases", "peers", "timing"}


def main():
    names = sorted(
        {found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)])} - SUPPORT
    )
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    chosen = parser.parse_args().names or [name for name in names if "gpu" not in name]
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "jax"))
    print(f"Python {platform.python_version()}, {versions}", flush=True)
    for name in chosen:
        # A process each, so that no benchmark finds another's caches warm.
        code = f"from benchmarks.{name} import main; main()"
        subprocess.run([sys.executable, "-c", code], check=True)


if __name__ == "__main__":
    main()
