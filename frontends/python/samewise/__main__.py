"""The `samewise` command, with this interpreter's runners and plugins."""

import os
import signal
import sys
from typing import NoReturn

from ._plugins import add_wheel_plugins, prefix


def main() -> NoReturn:
    add_wheel_plugins()
    os.environ.setdefault("SAMEWISE_PYTHON", sys.executable)
    # Python ignores it, and a program that it starts would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = str(prefix() / "bin" / "samewise")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
