"""All that the package knows about the syntax of pipeline text."""

from __future__ import annotations

import re

_KERNEL_STEP = re.compile(
    r"""
    (?: ^ | [,;\]] ) \s*    # A step starts the text, or follows a step, a chain or a [label].
    kernel \s* [=:]
    ( [^:,;\[]+ )           # The name ends at an argument, the step's end or a [label].
    """,
    re.IGNORECASE | re.VERBOSE,
)


def kernel_names(text: str) -> set[str]:
    """The names in the `kernel=NAME` steps of a text that the daemon has accepted."""
    return {name.strip() for name in _KERNEL_STEP.findall(text)}
