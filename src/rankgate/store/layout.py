"""The columns of the stored tables. Users are hashed to shards, and each shard is a file."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa

from rankgate.store import arrays
from rankgate.store.arrays import Array, ragged, unragged, view
from rankgate.store.location import Location

KEPT, LOGGED_SCORE = "keep:", "score:"
# Beside its shards, an events table has two vocabularies, which of their texts the window has, and
# for each shard the rows as they were before any was dropped as a repeat or a robot's.
ITEMS, CATEGORIES, IN_WINDOW, ROWS = "items.arrow", "categories.arrow", "in-window.arrow", "rows"


def shard_file(folder: Location, shard: int, kind: str = "shard") -> Location:
    return folder / f"{kind}-{shard:05}.arrow"


@dataclass(frozen=True)
class Events:
    """A row per user, in the order of their keys, with that user's events oldest first."""

    users: pa.Array
    keys: Array
    offsets: Array
    items: Array
    times: Array
    parts: Array  # train, validation or test; all train before the split
    kept: dict[str, pa.Array] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Location, shard: int) -> Self:
        batch = arrays.read(shard_file(folder, shard))
        offsets, items = unragged(batch["items"])
        times, parts = (view(batch[name].flatten()) for name in ("times", "parts"))
        kept = {name: lists.flatten() for name, lists in arrays.prefixed(batch, KEPT).items()}
        return cls(batch["user"], view(batch["key"]), offsets, items, times, parts, kept)

    def write(self, folder: Location, shard: int) -> None:
        lists = {"items": self.items, "times": self.times, "parts": self.parts, **self.kept}
        columns = {name: ragged(self.offsets, values) for name, values in lists.items()}
        arrays.write(shard_file(folder, shard), {"user": self.users, "key": self.keys, **columns})

    def where(self, mask: Array) -> Self:
        """The events that the mask keeps, and the users who still have any."""
        rows = np.flatnonzero(mask)
        offsets = rows.searchsorted(self.offsets)
        stay = np.diff(offsets) > 0
        return type(self)(
            self.users.filter(stay),
            self.keys[stay],
            np.append(offsets[:-1][stay], len(rows)),
            self.items[rows],
            self.times[rows],
            self.parts[rows],
            {name: column.take(rows) for name, column in self.kept.items()},
        )


@dataclass(frozen=True)
class Requests:
    """A block of requests, by user and then by time. Positions refer to the shard's events."""

    user: Array
    key: Array
    time: Array
    history_start: Array
    history_stop: Array
    target: Array  # the first clicked candidate, or -1
    offsets: Array
    candidates: Array
    positive_rows: Array  # ascending positions in `candidates`
    extra: dict[str, pa.Array] = field(default_factory=dict)  # kept columns and logged scores

    SCALARS = ("user", "key", "time", "history_start", "history_stop", "target")

    def __len__(self) -> int:
        return len(self.user)

    @property
    def positive_offsets(self) -> Array:
        return self.positive_rows.searchsorted(self.offsets)

    @property
    def labels(self) -> Array:
        labels = np.zeros(len(self.candidates), np.int8)
        labels[self.positive_rows] = 1
        return labels

    @classmethod
    def of(cls, batch: pa.RecordBatch) -> Self:
        offsets, candidates = unragged(batch["candidates"])
        clicks, positions = unragged(batch["positives"])
        scalars: dict[str, Any] = {name: view(batch[name]) for name in cls.SCALARS}
        return cls(
            **scalars,
            offsets=offsets,
            candidates=candidates,
            positive_rows=positions + np.repeat(offsets[:-1], np.diff(clicks)),
            extra=arrays.prefixed(batch, KEPT) | arrays.prefixed(batch, LOGGED_SCORE),
        )

    @classmethod
    def read(cls, folder: Location, shard: int) -> Iterator[Self]:
        return map(cls.of, arrays.read_batches(shard_file(folder, shard)))

    def to_batch(self) -> pa.RecordBatch:
        clicks = self.positive_offsets
        positions = self.positive_rows - np.repeat(self.offsets[:-1], np.diff(clicks))
        return pa.record_batch(
            {name: getattr(self, name) for name in self.SCALARS}
            | {"candidates": ragged(self.offsets, self.candidates)}
            | {"positives": ragged(clicks, positions.astype(np.int32))}
            | self.extra
        )


@dataclass(frozen=True)
class Catalogue:
    """A row per item code. Codes follow the items' keys, so they tell a model nothing."""

    items: pa.Array
    keys: Array
    counts: Array  # a row per part
    first_times: Array
    paths: pa.Array  # category paths
    categories: pa.DictionaryArray  # at the configured level; null where unknown
    kept: dict[str, pa.Array]

    def __len__(self) -> int:
        return len(self.keys)

    def write(self, folder: Location) -> None:
        columns = {"item": self.items, "key": self.keys, "first_time": self.first_times}
        columns |= dict(zip(("train", "validation", "test"), self.counts, strict=True))
        columns |= {"path": self.paths, "category": self.categories, **self.kept}
        arrays.write(folder / "catalogue.arrow", columns)


@functools.lru_cache(maxsize=2)
def read_catalogue(folder: Location) -> Catalogue:
    batch = arrays.read(folder / "catalogue.arrow")
    counts = np.stack([view(batch[part]) for part in ("train", "validation", "test")])
    keys, first_times = view(batch["key"]), view(batch["first_time"])
    kept = arrays.prefixed(batch, KEPT)
    return Catalogue(
        batch["item"], keys, counts, first_times, batch["path"], batch["category"], kept
    )


# A block's scores are one row, in whichever column holds them without loss.
SCORES = pa.schema({"single": pa.large_list(pa.float32()), "double": pa.large_list(pa.float64())})


def narrowed(scores: Array) -> Array:
    """In 32 bits, if that changes none of them."""
    with np.errstate(over="ignore"):
        single = scores.astype(np.float32)
    return single if (single == scores).all() else scores


def scores_to_batch(scores: Array) -> pa.RecordBatch:
    own = narrowed(scores)
    stored = [own if own.dtype == kind else np.empty(0, kind) for kind in (np.float32, np.float64)]
    return pa.record_batch([ragged(np.array([0, len(s)]), s) for s in stored], SCORES)


def scores_of(batch: pa.RecordBatch) -> Array:
    single, double = (view(batch[name].values) for name in SCORES.names)
    return single.astype(np.float64) if len(single) else double


def read_scores(folder: Location, shard: int) -> Iterator[Array]:
    return map(scores_of, arrays.read_batches(shard_file(folder, shard)))
