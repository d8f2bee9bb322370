"""Finds the vendor's tools from TPUC_ROOT."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path


def _root():
    if "TPUC_ROOT" not in os.environ:
        sys.exit("set TPUC_ROOT to the tpu_mlir folder of the vendor's wheel")
    return Path(os.environ["TPUC_ROOT"])


def vendor_python():
    """The interpreter of the virtual environment that holds the wheel."""
    return _root().parents[3] / "bin" / "python"


@contextmanager
def vendor_environment(chip):
    """The variables under which the vendor's tools run, with this chip's simulator."""
    root = _root()
    with tempfile.TemporaryDirectory() as links:
        if chip.startswith("bm"):
            Path(links, "libcmodel.so").symlink_to(root / "lib" / f"libcmodel_{chip}.so")
        paths = {
            "PATH": [vendor_python().parent, root / "bin", root / "python/tools", os.environ["PATH"]],
            "PYTHONPATH": [root, root / "python"],
            "LD_LIBRARY_PATH": [links, root / "lib", root / "lib/capi", root / "lib/third_party"],
        }
        yield os.environ | {name: os.pathsep.join(map(str, parts)) for name, parts in paths.items()}
