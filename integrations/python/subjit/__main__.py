"""The `subjit` command, which is a native program inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.environ.setdefault("SUBJIT_PYTHON", sys.executable)  # `compare` runs the engines in it.
    os.execv(Path(__file__).parent / "bin" / "subjit", ["subjit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
