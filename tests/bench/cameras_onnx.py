"""The peer with a decoder and a session for each camera. Arguments: CLIP LIBRARY.

It does less than cubatch does. It finds no motion, and its model reads a fixed tensor in place of
the resized frame.
"""

import ctypes
from pathlib import Path

import member
import photos
from session import Session

clip, library = member.ARGUMENTS
data = photos.Photos(str(Path(clip).parent))
session = Session(
    data.model, "cuda", photos.tensor_of(photos.crop_with_pillow(data.files[0]))[None]
)
nvdec = ctypes.CDLL(library)
nvdec.nvdec_open.restype = ctypes.c_void_p
nvdec.nvdec_next.restype = ctypes.c_bool
decoder = ctypes.c_void_p(nvdec.nvdec_open(clip.encode()))
assert decoder, "the decoder does not open"
while True:
    assert nvdec.nvdec_next(decoder), "NVDEC does not decode the clip"
    session.run()
    logits = session.logits.numpy()[0]
    if not member.report(1):
        break
data.check("pillow", 0, *photos.top_of(logits))
