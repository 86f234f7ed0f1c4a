"""Adds the step decode=CODEC to a pipeline's text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._errors import BadRequestError
from .track import Track

# The step decode, which is always first in its chain, and whatever it has after its name.
_DECODE = re.compile(r"(?:^|(?<=;))\s*decode\s*(?:=([^,;\[]*))?(?=[,;\[]|$)", re.IGNORECASE)


def has_decode(text: str) -> bool:
    return bool(_DECODE.search(text))


def _step_for(track: Track, options: Mapping[str, Any], written: str) -> str:
    """`written` is what the caller put after "decode=". It overrides the rest."""
    codec, *parts = (part.strip() for part in written.split(":"))
    if codec.lower() not in ("", track.codec):
        raise BadRequestError(
            f"the pipeline has decode={codec}, but the video is {track.codec_name}: leave out "
            "decode, which map_video adds by itself"
        )
    settings: dict[str, Any] = {"rotate": track.rotation, "flip": track.is_mirrored and "h"}
    settings |= {name: options.get(name) for name in ("matrix", "range")}
    taken = {part.partition("=")[0].strip().lower() for part in parts}
    parts += [f"{name}={value}" for name, value in settings.items() if value and name not in taken]
    return ":".join([f"decode={track.codec}", *parts])


def with_decode(text: str, track: Track, options: Mapping[str, Any]) -> str:
    if has_decode(text):
        return _DECODE.sub(lambda found: _step_for(track, options, found[1] or ""), text)
    step = _step_for(track, options, "")
    chains = text.split(";")
    reads_input = [chain.strip()[:1] not in ("", "[") for chain in chains]
    label = "decoded"
    while label in text:
        label += "_"
    is_shared = sum(reads_input) > 1
    start = f"[{label}]" if is_shared else f"{step},"
    chains = [start + chain if reads else chain for chain, reads in zip(chains, reads_input)]
    return ";".join([f"{step}[{label}]", *chains] if is_shared else chains)
