"""One family of exceptions. Each message names the file or value, the cause and the mend."""


class AamkitError(Exception):
    """Something that the user can mend.

    Example:
        >>> try:
        ...     aamkit.load("absent.aam")
        ... except aamkit.AamkitError as error:
        ...     print(error)
        absent.aam cannot be read (...): check the path
    """


class LabelError(AamkitError, ValueError):
    """Labels that cannot be read, written or trained on."""


class ImageError(AamkitError, ValueError):
    """An image that cannot be found, read or used."""


class VideoError(AamkitError, ValueError):
    """A video that cannot be opened, or that breaks off."""


class ModelError(AamkitError, ValueError):
    """A file that is not a whole model of a known format version."""


class OptionError(AamkitError, ValueError):
    """An argument that is out of range, or does not apply."""


class OutputError(AamkitError):
    """An output that cannot be written, or would replace something."""


class LimitError(AamkitError, ValueError):
    """Input past one of the stated limits."""


class AamkitWarning(UserWarning):
    """Something that the user should know, which does not stop the work.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore", category=aamkit.AamkitWarning):
        ...     aamkit.write_labels(labels, "without-names.tps")
    """
