"""The `samewise` command, with this interpreter's runners and plugins."""

import os
import signal
import sys
from typing import NoReturn

from ._plugins import add_wheel_plugins, prefix


def main() -> NoReturn:
    add_wheel_plugins()
    os.environ.setdefault("SAMEWISE_PYTHON", sys.executable)
    # Python ignores these, and a program that it starts would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    program = str(prefix() / "bin" / "samewise")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
