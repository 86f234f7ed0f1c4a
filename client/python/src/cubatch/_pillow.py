"""Pillow's images, whose arrays are not colours in every mode. This never imports Pillow."""

from __future__ import annotations

import sys
from typing import Any

from ._errors import BadShapeError

PICTURE_MODES = ("L", "RGB")
# The array of such an image would pass for a picture, or for its values, and be wrong.
MISLEADING_MODES = {
    "1": "L",
    "P": "RGB",
    "PA": "RGBA",
    "La": "LA",
    "RGBa": "RGBA",
    "CMYK": "RGB",
    "YCbCr": "RGB",
    "HSV": "RGB",
    "LAB": "RGB",
}
# Such an image has its colours, and one more channel.
WITHOUT_ALPHA = {"LA": "L", "RGBA": "RGB", "RGBX": "RGB"}


def is_pillow_image(data: Any) -> bool:
    # Another thread may be in the middle of importing the module.
    return isinstance(data, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def with_true_colours(image: Any) -> Any:
    mode = MISLEADING_MODES.get(image.mode)
    if not mode:
        return image
    image.load()  # A damaged file raises Pillow's own error here.
    if image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # Pillow warns if it goes straight to RGB.
    try:
        return image.convert(mode)
    except (ValueError, ImportError) as cause:
        raise BadShapeError(
            f"this Pillow cannot convert mode {image.mode} to {mode} ({cause}): upgrade it, or "
            "convert the image with ImageCms"
        ) from None


def refuse_mode(mode: str, refusal: Exception) -> BadShapeError:
    """This is for the modes with wide samples, which only the caller knows how to scale."""
    return BadShapeError(
        f"the pipeline cannot take a Pillow image of mode {mode}: for an image step, scale its "
        "values to uint8, as (np.asarray(image) >> 8).astype(np.uint8) does for 16 bits "
        f"({refusal})"
    )
