"""The errors that the tuner raises on purpose."""

from fuser.errors import DeviceError, FuserError


class TableError(FuserError):
    """A folder of results cannot be read or written."""


class ContextLostError(DeviceError):
    """A kernel faulted, so this process can no longer use the GPU. Its row has been recorded."""
