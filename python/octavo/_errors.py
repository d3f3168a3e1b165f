"""The exceptions, whose messages are those of the command line."""

from ._results import QuantizeResult


class Error(Exception):
    """The base of Octavo's exceptions. On its own, it is a fault in Octavo."""


class InputError(Error, ValueError):
    """A file, option or array that the caller can correct."""


class DeviceError(Error, RuntimeError):
    """The device or its driver failed, or ran out of memory."""


class CheckError(Error):
    """The quantized model failed a check. `result` says which, and where the rejected model is."""

    def __init__(self, result: QuantizeResult) -> None:
        super().__init__(result)
        self.result = result
