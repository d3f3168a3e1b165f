"""Settings of the whole process."""

from typing import Literal

from . import _native
from ._errors import InputError

_LEVELS = ("quiet", "normal", "verbose")


def set_threads(count: int) -> None:
    """Limits Octavo's CPU threads. 0, the default, means every core that the process may use."""
    _native.set_thread_count(count)


def set_verbosity(level: Literal["quiet", "normal", "verbose"]) -> None:
    """Chooses what goes to standard error: only warnings, also notices and progress bars, or also each step."""
    if level not in _LEVELS:
        raise InputError(f"{level!r} is not a verbosity; use quiet, normal or verbose")
    _native.set_verbosity(_LEVELS.index(level))
