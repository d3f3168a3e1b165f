"""The command line, as `octavo` or `python -m octavo`."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    program = str(Path(__file__).with_name("octavo"))
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
