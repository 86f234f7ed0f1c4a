"""Turns what the caller gave into the input and the parameters of one pipeline's job."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._details import Details
from ._errors import BadShapeError
from ._files import FileInput
from ._items import Input
from ._layouts import Layouts
from ._model_items import ModelItems
from ._parameters import ParameterSet
from ._pillow import PICTURE_MODES, WITHOUT_ALPHA, is_pillow_image, refuse_mode, with_true_colours

# The list is empty only for an empty stack whose `params` is an empty list.
Prepared = tuple[Input, list[ParameterSet]]


class Intake:
    def __init__(self, details: Details, layouts: Layouts, models: ModelItems | None) -> None:
        self._details = details
        self._layouts = layouts
        self._models = models
        self._refuses_alpha = False

    def prepare(self, data: Any, options: Mapping[str, Any]) -> Prepared:
        details = self._details
        if details.decodes:
            source: Input = FileInput(data, options, details.has_fixed_size)
        else:
            if type(data) not in (np.ndarray, bytes):
                if is_pillow_image(data):
                    return self._prepare_pillow(data, options)
                if isinstance(data, os.PathLike):
                    raise TypeError(
                        "a path is only for a pipeline that decodes: add decode as the first "
                        "step, or pass path.read_bytes() for the file's own bytes"
                    )
            if self._models:
                source = self._models.make(data, options)
            else:
                source = Input(data, options, details.needs_types, details.reads_axes)
        sets = details.parameters.encode(options.get("params"), source.count)
        if source.loses_its_form and sets:
            self._layouts.check_as_bytes(source, sets[0])
        return source, sets

    def _prepare_pillow(self, image: Any, options: Mapping[str, Any]) -> Prepared:
        if options.get("stacked"):
            raise TypeError("a Pillow image is one item, not a stack: omit stacked")
        if options.get("format") == "bytes":
            return self.prepare(np.asarray(image), options)
        image = with_true_colours(image)
        if image.mode in PICTURE_MODES:
            return self.prepare(np.asarray(image), options)
        opaque = WITHOUT_ALPHA.get(image.mode)
        is_frame = any(options.get(name) for name in ("format", "width", "height"))
        # A pipeline that takes any array, as stats or a kernel does, gets every channel.
        if not opaque or not (is_frame or self._refuses_alpha):
            try:
                source, sets = self.prepare(np.asarray(image), options)
                self._layouts.find(source, sets[0])
            except BadShapeError as refusal:
                if not opaque:
                    raise refuse_mode(image.mode, refusal) from None
                self._refuses_alpha = True
            else:
                return source, sets
        return self.prepare(np.asarray(image.convert(opaque)), options)
