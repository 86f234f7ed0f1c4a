"""The peers that have a session of ONNX Runtime. Arguments: FOLDER cuda|cpu resident|photos."""

from __future__ import annotations

import itertools

import member
import numpy as np
import photos
from session import Session

FOLDER, DEVICE, WORK = member.ARGUMENTS
BATCH = 64


def run_resident(data: photos.Photos) -> None:
    tensors = [photos.tensor_of(photos.crop_with_pillow(file)) for file in data.files]
    session = Session(
        data.model, DEVICE, np.stack([tensors[i % photos.COUNT] for i in range(BATCH)])
    )
    session.run()
    while member.report(BATCH):
        session.run()
    for i, logits in enumerate(session.logits.numpy()):
        data.check("pillow", i % photos.COUNT, *photos.top_of(logits))


def run_photos(data: photos.Photos) -> None:
    """The answers are checked afterwards, since that would take a peer's scarce processor time."""
    session = Session(data.model, DEVICE, np.zeros((1, 3, photos.SIDE, photos.SIDE), np.float16))
    for way, crop in photos.CROPS.items():
        answers = []
        for photo in itertools.islice(itertools.cycle(range(photos.COUNT)), member.INDEX, None):
            session.input.update_inplace(photos.tensor_of(crop(data.files[photo]))[None])
            session.run()
            answers.append((photo, *photos.top_of(session.logits.numpy()[0])))
            if not member.report(1):
                break
        for answer in answers:
            data.check(way, *answer)
        member.next_trial()


{"resident": run_resident, "photos": run_photos}[WORK](photos.Photos(FOLDER))
