"""Prints how close each text is to the first: embeddings.py MODEL.onnx TOKENIZER.json TEXT...

The model is a sentence encoder, such as onnx/model.onnx of Xenova/all-MiniLM-L6-v2 on Hugging Face.
This needs `pip install 'tokenizers>=1'`.
"""

import sys

import numpy as np
from tokenizers import Tokenizer

import cubatch


def main(model: str, tokenizer_file: str, texts: list[str]) -> None:
    # This tokenizer pads every text to one length, so all clients' texts can share a batch.
    tokenizer = Tokenizer.from_file(tokenizer_file).compile()
    items = [
        {"input_ids": one.ids, "attention_mask": one.attention_mask, "token_type_ids": one.type_ids}
        for one in map(tokenizer.encode, texts)
    ]
    with cubatch.connect() as gpu:
        gpu.load_model(model, "encoder")
        states = gpu.run("model=encoder", items)  # Each has a vector for each token.

    # A text's embedding is the mean over its own tokens, scaled to a length of 1.
    means = [
        np.average(state, axis=0, weights=item["attention_mask"])
        for state, item in zip(states, items)
    ]
    embeddings = means / np.linalg.norm(means, axis=1, keepdims=True)
    for text, similarity in zip(texts, embeddings @ embeddings[0]):
        print(f"{similarity:.4f} {text}")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2], sys.argv[3:])
