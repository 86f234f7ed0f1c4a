"""Prints the five likeliest classes of each photo: classify.py MODEL.onnx FILE...

The model is an ImageNet classifier, such as a ResNet.
"""

import sys
from pathlib import Path

import cubatch

CLASSIFY = (
    "decode,convert=rgb,resize=256:antialias,crop=224x224,"
    "tensor:mean=0.485/0.456/0.406:std=0.229/0.224/0.225,model=classifier,softmax,top=5"
)


def main(model: str, paths: list[str]) -> int:
    status = 0
    with cubatch.connect() as gpu:
        gpu.load_model(model, "classifier")
        results = gpu.map(CLASSIFY, map(Path, paths), depth=64, return_exceptions=True)
        for path, result in zip(paths, results):
            if isinstance(result, cubatch.Error):
                print(f"{path}: {result}", file=sys.stderr)
                status = 1
            else:
                print(f"{path}:", *(f"{row['index']}={row['score']:.4f}" for row in result["top"]))
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]) if len(sys.argv) > 2 else __doc__)
