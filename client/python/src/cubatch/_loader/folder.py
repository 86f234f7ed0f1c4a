"""Finds the images in a folder that has a subfolder for each class."""

from __future__ import annotations

import os

from .._errors import BadRequestError, SystemCallError

EXTENSIONS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif")


def _images_under(folder: str, above: frozenset[tuple[int, int]] = frozenset()) -> list[str]:
    """Follows links, except one that leads back to a folder above it."""
    about = os.stat(folder)
    identity = about.st_dev, about.st_ino
    images: list[str] = []
    if identity in above:
        return images
    with os.scandir(folder) as entries:
        for entry in list(entries):
            if entry.is_dir():
                images += _images_under(entry.path, above | {identity})
            elif entry.name.lower().endswith(EXTENSIONS):
                images.append(entry.path)
    return images


def find_classes(root: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Returns each class's files. Both are in the order of torchvision's ImageFolder."""
    try:
        with os.scandir(root) as entries:
            folders = sorted((entry.name, entry.path) for entry in entries if entry.is_dir())
        classes = {name: sorted(_images_under(path), key=os.path.split) for name, path in folders}
    except OSError as cause:
        raise SystemCallError(f"cannot list {cause.filename!r}: {cause.strerror}") from cause
    if not classes:
        raise BadRequestError(
            f"{os.fspath(root)!r} has no subfolders: give each class one, or pass a list of files"
        )
    for name, files in classes.items():
        if not files:
            raise BadRequestError(
                f"{os.path.join(root, name)!r} has no images, but would count as a class: remove "
                f"it, or add files whose names end in one of {' '.join(EXTENSIONS)}"
            )
    return classes
