"""Models with seeded random weights, each of which needs one kind of memory."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

MIB = 1 << 20
WIDTH = 256
# What `hungry` needs for each item of a batch, at the least.
HUNGRY_ITEM_BYTES = 4 * MIB
HEAVY_BYTES = 32 * MIB


def _write(path: Path, text: str, weights: dict[str, np.ndarray]) -> Path:
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> model {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    onnx.save(model, path)
    return path


def _matrices(seed: int, **shapes: tuple[int, int]) -> dict[str, np.ndarray]:
    draw = np.random.default_rng(seed)
    return {
        name: draw.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)
        for name, shape in shapes.items()
    }


def vectors(count: int, seed: int) -> list[np.ndarray]:
    """Inputs for `hungry` and `heavy`."""
    return list(np.random.default_rng(seed).standard_normal((count, WIDTH), np.float32))


def hungry(path: Path, seed: int) -> Path:
    """It has hardly any weights, and a large value between its nodes."""
    columns = HUNGRY_ITEM_BYTES // WIDTH // 4
    text = f"""(float[batch, {WIDTH}] x) => (float[batch, {WIDTH}, 2] y) {{
        last = Constant <value_ints = [2]> ()
        column = Unsqueeze(x, last)
        table = Add(column, offsets)
        distances = Abs(table)
        y = MatMul(distances, mix)
    }}"""
    return _write(path, text, _matrices(seed, offsets=(1, columns), mix=(columns, 2)))


def heavy(path: Path, seed: int) -> Path:
    """Its weights take HEAVY_BYTES, and a batch takes little more."""
    hidden = HEAVY_BYTES // WIDTH // 16
    text = f"""(float[batch, {WIDTH}] x) => (float[batch, {WIDTH}] y) {{
        a = MatMul(x, up)
        b = Relu(a)
        c = MatMul(b, down)
        d = MatMul(c, up_again)
        e = Relu(d)
        y = MatMul(e, down_again)
    }}"""
    up, down = (WIDTH, hidden), (hidden, WIDTH)
    return _write(path, text, _matrices(seed, up=up, down=down, up_again=up, down_again=down))


def encoder(path: Path, words: int) -> Path:
    """One layer of attention, with the inputs and the output of MiniLM."""
    text = """(int64[batch, length] input_ids, int64[batch, length] attention_mask,
               int64[batch, length] token_type_ids) => (float[batch, length, 384] states) {
        tokens = Gather(words, input_ids)
        kinds = Gather(types, token_type_ids)
        x = Add(tokens, kinds)
        keys = Transpose <perm = [0, 2, 1]> (x)
        products = MatMul(x, keys)
        shares = Softmax(products)
        middle = Constant <value_ints = [1]> ()
        row = Unsqueeze(attention_mask, middle)
        mask = Cast <to = 1> (row)
        masked = Mul(shares, mask)
        context = MatMul(masked, tokens)
        states = Add(context, tokens)
    }"""
    return _write(path, text, _matrices(0, words=(words, 384), types=(2, 384)))
