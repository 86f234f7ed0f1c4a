"""Writes detr.onnx and detr.txt: the detector DETR for detect=detr, and its classes' names.

It needs the packages torch, transformers, timm and onnx, and downloads 160 MB from Hugging Face.
"""

from pathlib import Path

import torch
from transformers import DetrForObjectDetection

NAME = "facebook/detr-resnet-50"
WIDTH, HEIGHT = 768, 576


class Detector(torch.nn.Module):
    """Gives one row for each box: its centre and size, and then a score for each class."""

    def __init__(self, detr: DetrForObjectDetection) -> None:
        super().__init__()
        self.detr = detr

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        found = self.detr(pixel_values=pictures)
        # DETR's last class means "no object".
        return torch.cat([found.pred_boxes, found.logits.softmax(-1)[..., :-1]], -1)


def main() -> None:
    detr = DetrForObjectDetection.from_pretrained(NAME, attn_implementation="eager")
    names = detr.config.id2label
    Path("detr.txt").write_text("".join(f"{names[index]}\n" for index in range(len(names))))
    torch.onnx.export(
        Detector(detr).eval(),
        (torch.zeros(1, 3, HEIGHT, WIDTH),),
        "detr.onnx",
        input_names=["pictures"],
        output_names=["boxes"],
        dynamic_axes={"pictures": {0: "batch"}, "boxes": {0: "batch"}},
        dynamo=False,
    )


if __name__ == "__main__":
    main()
