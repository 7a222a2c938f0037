"""The built-in models. They work on item codes, and know the training part only."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rankgate.kernels import hashing, segments
from rankgate.kernels.compiled import Array
from rankgate.kernels.events import TRAIN
from rankgate.kernels.neighbours import neighbour_scores
from rankgate.store import Location, arrays
from rankgate.store.layout import Catalogue, Events, Requests

Score = Callable[[Events, Requests], Array]
NEIGHBOURS = 100


class Neighbourhood(NamedTuple):
    """A pair of items weighs how often they are near each other, over powers of their counts."""

    back: int  # how many of a user's earlier training events count as near
    forward: int
    own_power: float
    other_power: float
    last_only: bool  # a request is scored from its last event, or from its whole history


NEIGHBOURHOODS = {
    "item-knn": Neighbourhood(10, 10, 0.5, 0.5, last_only=False),  # cosine similarity
    "markov": Neighbourhood(0, 1, 1.0, 0.0, last_only=True),  # the chance of the next item
}


def popularity(catalogue: Catalogue) -> Score:
    counts = catalogue.counts[TRAIN].astype(np.float64)
    return lambda _, requests: segments.look_up(counts, requests.candidates)


def random(catalogue: Catalogue, seed: int) -> Score:
    def score(_: Events, requests: Requests) -> Array:
        own = np.repeat(hashing.combine(requests.key, seed, 2), np.diff(requests.offsets))
        keys = hashing.combine(own, segments.look_up(catalogue.keys, requests.candidates))
        return (keys >> np.uint64(40)) * 2.0**-24

    return score


def neighbours(name: str, folder: Location) -> Score:
    parts = [
        arrays.load(folder / info.base_name)
        for info in folder.listing()
        if info.base_name[0] != "."
    ]
    lengths, items, weights = (
        np.concatenate([p[key] for p in parts]) for key in ("lengths", "items", "weights")
    )
    table = segments.offsets_of(lengths), items, weights

    def score(events: Events, requests: Requests) -> Array:
        stops = requests.history_stop
        starts = stops - 1 if NEIGHBOURHOODS[name].last_only else requests.history_start
        return neighbour_scores(
            table, events.items, (starts, stops), requests.offsets, requests.candidates
        )

    return score
