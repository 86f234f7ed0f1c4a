"""An exception class for each of the protocol's errors."""

from __future__ import annotations


class Error(Exception):
    """The base of them all. It is raised itself for a code from a later release."""

    code = "unknown"


class BadRequestError(Error, ValueError):
    """A missing, unknown or mistyped field."""

    code = "bad_request"


class BadPipelineError(Error, ValueError):
    """The pipeline's text."""

    code = "bad_pipeline"


class BadShapeError(Error, ValueError):
    """A format, type or size that does not suit the data or a step."""

    code = "bad_shape"


class BadRangeError(Error, ValueError):
    """Memory outside its region or buffer."""

    code = "bad_range"


class OverlapError(Error, ValueError):
    """An output that overlaps an input."""

    code = "overlap"


class BorrowedError(OverlapError):
    """An output in a buffer that an array from from_dlpack is still using."""


class BadHandleError(Error):
    """A buffer, kernel or model that is freed, or is another connection's."""

    code = "bad_handle"


class BadDescriptorError(Error):
    """A descriptor that cannot be a region."""

    code = "bad_descriptor"


class LimitError(Error):
    """One of the protocol's limits, or too many descriptors."""

    code = "limit"


class NoMemoryError(Error, MemoryError):
    """A job that can never fit or has waited too long, or a lack of host memory."""

    code = "no_memory"


class FullError(Error):
    """Too many jobs in flight. This package waits instead."""

    code = "full"


class NoDaemonError(Error, ConnectionError):
    """Nothing listens on the socket, or a private daemon did not start."""

    code = "no_daemon"


class DisconnectedError(Error, ConnectionError):
    """The connection is closed, or the daemon has stopped."""

    code = "disconnected"


class ForkedError(Error):
    """The connection is the parent process's."""

    code = "forked"


class ProtocolError(Error):
    """The two ends do not understand each other."""

    code = "protocol"


class DeviceError(Error):
    """A CUDA call failed."""

    code = "device"


class SystemCallError(Error):
    """A system call failed."""

    code = "system"


class QuotaError(Error):
    """One of the user's quotas."""

    code = "quota"


class BadKernelError(Error):
    """Code that does not compile or load."""

    code = "bad_kernel"
    log = ""  # all that the compiler said


class BadArgumentError(Error, ValueError):
    """A job's parameters, or a launch's arguments, grid, block or shared memory."""

    code = "bad_argument"


class DeniedError(Error):
    """Something that the operator does not allow, such as kernels, models or an image format."""

    code = "denied"


class UnsupportedError(Error):
    """A kernel on the CPU backend, a missing library, or a daemon that is too old."""

    code = "unsupported"


class FaultError(Error):
    """The job ruined the GPU's context, which has been replaced."""

    code = "fault"


class TimeLimitError(Error):
    """The job ran past its time limit."""

    code = "timeout"


class JobInterruptedError(Error):
    """The job works in place, and may be part done."""

    code = "interrupted"


class QuarantinedError(Error):
    """The job's kernel keeps faulting."""

    code = "quarantined"


class LostError(Error):
    """A buffer that a failed job left part written."""

    code = "lost"


class ExpiredError(Error):
    """The job had not started by its deadline."""

    code = "expired"


class JobCancelledError(Error):
    """The job was cancelled."""

    code = "cancelled"


class UnavailableError(Error):
    """The daemon cannot use the GPU now, and keeps trying."""

    code = "unavailable"


class BadDataError(Error, ValueError):
    """A file that is damaged, cut short or not an image."""

    code = "bad_data"


class BadModelError(Error):
    """A model that does not load, or fails on a job's data."""

    code = "bad_model"


BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
