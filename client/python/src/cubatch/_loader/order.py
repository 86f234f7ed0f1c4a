"""Which files each batch of an epoch has, and each one's seed.

All draws come from SplitMix64, because NumPy's generators may change between its releases.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._memory import Array

# Each use of an epoch's draws has a sequence of its own.
SHUFFLING, AUGMENTING, SUBSTITUTING = range(3)


def _draw(seed: int, positions: Array) -> Array:
    """Returns those numbers of the seed's sequence. No two positions give the same number."""
    bits = (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits += np.uint64(seed)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = bits ^ (bits >> np.uint64(31))
    return mixed


def _derive(seed: int, *keys: int) -> int:
    for key in keys:
        seed = int(_draw(seed, np.array([key], np.uint64))[0])
    return seed


class Samples(NamedTuple):
    """Some files, by their indices in the data set, and the seed of each one's job."""

    indices: Array
    seeds: Array

    def pick(self, which: Array | slice) -> Samples:
        return Samples(self.indices[which], self.seeds[which])

    def joined(self, later: Samples) -> Samples:
        return Samples(*map(np.concatenate, zip(self, later)))


@dataclass(frozen=True)
class Sampling:
    """The settings that decide the batches. Every rank gets the same number of files."""

    file_count: int
    batch_size: int
    shuffle: bool
    drop_last: bool
    seed: int
    rank: int
    world_size: int

    @property
    def sample_count(self) -> int:
        """The number of files that one rank gets in an epoch."""
        if self.drop_last:
            return self.file_count // (self.world_size * self.batch_size) * self.batch_size
        return -(-self.file_count // self.world_size)

    @property
    def batch_count(self) -> int:
        return -(-self.sample_count // self.batch_size)

    @property
    def batch_size_min(self) -> int:
        """A batch that loses bad files is topped up to this size.

        A rank that had no batch for a step would leave the others waiting for it.
        """
        return self.batch_size if self.drop_last else int(self.world_size > 1)


class Epoch:
    """One rank's part of an epoch. All ranks work out the same order, and take files in turn."""

    def __init__(self, sampling: Sampling, number: int) -> None:
        self.sampling = sampling
        self._seed = _derive(sampling.seed, number)
        self._order = np.arange(sampling.file_count)
        if sampling.shuffle:
            self._order = np.argsort(_draw(_derive(self._seed, SHUFFLING), self._order))
        positions = np.arange(sampling.sample_count) * sampling.world_size + sampling.rank
        self._samples = self._at(positions, _derive(self._seed, AUGMENTING))

    def _at(self, positions: Array, seed: int) -> Samples:
        """Past its end, the order starts again with new seeds."""
        return Samples(self._order[positions % len(self._order)], _draw(seed, positions))

    def batch(self, number: int) -> Samples:
        size = self.sampling.batch_size
        return self._samples.pick(slice(number * size, (number + 1) * size))

    def substitutes(self, batch: int, first: int, count: int) -> Samples:
        """Part of an endless list of files that may take the places of a batch's bad ones."""
        seed = _derive(self._seed, SUBSTITUTING, self.sampling.rank, batch)
        start = seed % self.sampling.file_count + first
        return self._at(np.arange(start, start + count), seed)
