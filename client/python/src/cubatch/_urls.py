"""Tells a stream's URL from a file's path, and keeps a URL's secrets out of messages."""

from __future__ import annotations

import os
import re
from pathlib import Path

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "tcp", "udp", "rtp")
HIDDEN = "***"
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*):/", re.IGNORECASE)
# Some cameras take the password in the path or in the query.
_SECRET_FIELD = re.compile(
    r"((?:pas|pw|token|key|secret|auth|cred|sig)[\w-]*=)[^&]*", re.IGNORECASE
)
NAME_LENGTH_MAX = 160


def is_url(source: object) -> bool:
    """Only a str can be a URL, and only if no file has that name."""
    if not isinstance(source, str):
        return False
    scheme, separator, _ = source.partition("://")
    return bool(separator) and scheme in SCHEMES and not os.path.lexists(source)


def without_secrets(name: str) -> str:
    """This treats whatever looks like a URL as one, so that a mistyped URL is covered too."""
    scheme = _SCHEME.match(name)
    if not scheme:
        return name
    # A password may have any character, even "@" or "/", so it is taken to end at the last "@".
    login, at, place = name[scheme.end() :].rpartition("@")
    user, colon, _ = login.partition(":")
    shown = f"{scheme[0]}{user}{colon and ':' + HIDDEN}{at}{place}"
    return _SECRET_FIELD.sub(rf"\1{HIDDEN}", shown)


def short_name(source: str) -> str:
    """Returns what {name} stands for in an output's path, as in `cubatch run`."""
    if not is_url(source):
        return Path(source).stem
    place = without_secrets(source).partition("://")[2].rpartition("@")[2]
    name = re.sub(r"[^A-Za-z0-9.-]+", "_", place).lstrip("_.-")[:NAME_LENGTH_MAX]
    return name.rstrip("_") or "stream"
