"""Text embeddings: a model with three integer inputs, whose length is free."""

from __future__ import annotations

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import generated
import numpy as np
import pytest
import sources
from clients import models_of, start_daemon, trouble_of
from common import paused
from reference import Outputs

import cubatch

TEXTS = [
    "Hello",
    "A cat sleeps on the warm sofa.",
    "The kitten is resting on a couch.",
    "Interest rates rose again last month.",
    "A swan flies across the lake, and then back.",
    "The server owns the one context, and every client sends its jobs there. " * 9,
]
STAND_IN_WORDS = 1000
Feed = dict[str, np.ndarray]


@dataclass
class Encoder:
    path: Path
    tokenizer: Path | None

    def feeds_of(self, texts: list[str]) -> list[Feed]:
        """Each is a batch of one, as a tokenizer gives it."""
        rows = [["[CLS]", *re.findall(r"\w+|\S", text.lower()), "[SEP]"] for text in texts]
        if self.tokenizer:
            # Every word of these tests is one token.
            vocabulary = json.loads(self.tokenizer.read_bytes())["model"]["vocab"]
            tokens = [[vocabulary[word] for word in row] for row in rows]
        else:
            tokens = [[zlib.crc32(word.encode()) % STAND_IN_WORDS for word in row] for row in rows]
        return [
            {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
            for ids in (np.int64([row]) for row in tokens)
        ]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory: pytest.TempPathFactory) -> Encoder:
    if files := sources.minilm():
        return Encoder(*files)
    path = tmp_path_factory.mktemp("encoder") / "stand_in.onnx"
    return Encoder(generated.encoder(path, STAND_IN_WORDS), None)


@pytest.fixture(scope="module")
def gpu(encoder: Encoder) -> Iterator[cubatch.Connection]:
    with start_daemon() as connection:
        model = connection.load_model(encoder.path, name="minilm")
        yield connection
        assert trouble_of(connection) == {"failed jobs": 0, "restarts": 0}
        del model


def without_batch_axis(feed: Feed) -> Feed:
    return {name: array[0] for name, array in feed.items()}


def test_texts_of_different_lengths(gpu: cubatch.Connection, encoder: Encoder) -> None:
    feeds = encoder.feeds_of(TEXTS)
    assert len({feed["input_ids"].size for feed in feeds}) >= 4
    outputs = Outputs(encoder.path, feeds)
    for i, states in enumerate(gpu.run("model=minilm", feeds)):
        assert len(states) == 1
        outputs.check(i, states[0])
    for i, states in enumerate(gpu.map("model=minilm", map(without_batch_axis, feeds))):
        outputs.check(i, states)
    outputs.judge()


def test_like_sentences_have_like_embeddings(gpu: cubatch.Connection, encoder: Encoder) -> None:
    if not encoder.tokenizer:
        pytest.skip(f"{sources.READY.resolve()}/minilm.onnx is absent")
    means = [states[0].mean(0) for states in gpu.run("model=minilm", encoder.feeds_of(TEXTS[1:4]))]
    cat, kitten, rates = (mean / np.linalg.norm(mean) for mean in means)
    assert cat @ kitten > 0.5 > 0.2 > cat @ rates


def test_equal_lengths_batch_together(gpu: cubatch.Connection, encoder: Encoder) -> None:
    """Two connections' jobs of two lengths wait, in turn, while the worker is paused."""
    words = ["red", "green", "blue", "black", "white", "brown", "grey", "pink"]
    texts = [text for word in words for text in (f"a {word} car", f"the sky is not {word} today")]
    feeds = [without_batch_axis(feed) for feed in encoder.feeds_of(texts)]
    assert sorted(Counter(feed["input_ids"].size for feed in feeds).values()) == [len(words)] * 2
    outputs = Outputs(encoder.path, encoder.feeds_of(texts))

    with cubatch.connect(gpu.socket) as other:
        model = other.load_model(encoder.path, name="minilm")
        senders = [gpu, gpu, other, other] * (len(feeds) // 4)
        # The daemon needs its worker to open a pipeline, and to learn how long a batch takes.
        for sender, feed in zip(senders, feeds):
            sender.submit("model=minilm", feed).result()
        [before] = models_of(gpu)
        with paused(gpu.status()["worker"]["pid"]):
            futures = [sender.submit("model=minilm", feed) for sender, feed in zip(senders, feeds)]
        for i, future in enumerate(futures):
            outputs.check(i, future.result())
        [after] = models_of(gpu)
        del model

    batches = after["batches"] - before["batches"]
    print(f"\n{len(feeds)} texts of two lengths ran in {batches} batches")
    assert after["items"] - before["items"] == len(feeds)
    assert 2 <= batches <= len(feeds) // 2
    outputs.judge()
