"""The exceptions. Each is also the built-in exception that a caller would expect."""


class Error(Exception):
    """The base of every exception that Samewise defines."""


class InvalidArgumentError(Error, ValueError):
    """A wrong shape, type, name or attribute, or a damaged model."""


class OutOfRangeError(InvalidArgumentError, IndexError):
    """An index is out of range, or does not fit its array."""


class TracingError(Error, TypeError):
    """A traced value was used as if it had elements, or outside its function."""


class UnsupportedError(Error, NotImplementedError):
    """The request is valid, but it cannot be imported or every backend declines it."""


class UnavailableError(Error, RuntimeError):
    """A backend or a runner cannot start."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file does not exist."""


class BackendError(Error, RuntimeError):
    """A backend failed at something that it had accepted."""


class InternalError(Error, RuntimeError):
    """A fault in Samewise."""


def _error_type(status: int) -> type[Error]:
    """The exception for a status of the C ABI."""
    types: dict[int, type[Error]] = {
        1: InvalidArgumentError,
        2: UnsupportedError,
        3: UnavailableError,
        4: OutOfMemoryError,
        5: FileError,
        6: BackendError,
        9: OutOfRangeError,
    }
    return types.get(status, InternalError)
