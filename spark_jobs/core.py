"""The k-core, without moving events: only the set of live items goes to and from the tasks."""

import functools
from dataclasses import dataclass

import numpy as np

from rankgate.kernels import segments
from rankgate.kernels.compiled import Array
from rankgate.kernels.core import count_items, peel, survivors
from rankgate.kernels.cuts import DUSK
from rankgate.spark_jobs import items as item_facts
from rankgate.spark_jobs.cluster import Cluster
from rankgate.spark_jobs.cuts import find_cuts
from rankgate.spark_jobs.job import Job
from rankgate.spark_jobs.vocabulary import read_vocabulary
from rankgate.spark_jobs.window import Window
from rankgate.store import Facts, Location, Table, arrays
from rankgate.store.arrays import view
from rankgate.store.layout import ITEMS, Events

FRINGE_EVENTS = 2_000_000  # the most that a round brings to the driver
Fringe = list[tuple[Array, Array]]  # the lengths and items of users


@dataclass(frozen=True)
class Core:
    """The events that a filter keeps: those on live items, of users with enough of them."""

    events: Location
    shards: int
    packed: Array  # the live items, as bits
    size: int
    until: int  # only earlier events count towards `min_user`
    min_user: int

    @classmethod
    def of(cls, events: Table, live: Array, until: int, min_user: int) -> "Core":
        return cls(
            events.folder, events.facts["shards"], np.packbits(live), len(live), until, min_user
        )

    @functools.cached_property
    def live(self) -> Array:
        return np.unpackbits(self.packed, count=self.size).view(bool)

    def count(self, events: Events) -> tuple[Array, Array]:
        """For each user, where the events that count stop, and how many of those are kept."""
        stops = events.offsets[1:]
        if self.until < DUSK:
            stops = events.offsets[:-1] + segments.counts_within(
                events.offsets, events.times < self.until
            )
        return stops, survivors(events.offsets, stops, events.items, self.live, self.min_user)

    def read(self, shard: int) -> Events:
        events = Events.read(self.events, shard)
        stays = np.repeat(self.count(events)[1] > 0, np.diff(events.offsets))
        return events.where(segments.look_up(self.live, events.items) & stays)


def filter_core(job: Job, window: Window, events: Table, listed: Table | None) -> Table:
    config, rules = job.config, job.config.filter

    def write(folder: Location) -> Facts:
        size = len(read_vocabulary(events.folder / ITEMS))
        allowed, total = np.ones(size, bool), events.facts["events"]
        if rules.min_category_items or rules.drop_multi_category:
            counts, _ = _round(job.cluster, Core.of(events, allowed, DUSK, 1), fringe=False)
            allowed = _category_rule(job, events, listed, counts)
            total = int(counts[allowed].sum())
        cuts, until = None, DUSK
        if rules.on == "train":
            everyone = Core.of(events, allowed, DUSK, 1)
            cuts = find_cuts(
                job, window, everyone.shards, everyone.read, total, events.facts["span"]
            )
            until = cuts[0]

        def core(min_user: int, min_item: int) -> tuple[Array, list[int]]:
            return _core(job.cluster, events, allowed, until, min_user, min_item, rules.iterate)

        live, rounds = core(rules.min_user_events, rules.min_item_events)
        facts = {"rounds": rounds, "largest_k": None, "cuts": cuts, "until": until}
        if not rounds[-1]:
            works, fails = 0, max(rules.min_user_events, rules.min_item_events)
            while total and fails - works > 1:
                k = (works + fails) // 2
                works, fails = (k, fails) if core(k, k)[1][-1] else (works, k)
            facts["largest_k"] = works
        arrays.save(folder / "live.arrow", live=live)
        return facts | {"category_rule": events.facts["events"] - total, "candidates": total}

    split = config.split if rules.on == "train" else None
    inputs = (events.key, listed and listed.key, item_facts.category_level(job), rules, split)
    return job.store.table("core", inputs, write)


def read_core(job: Job, events: Table, core: Table) -> Core:
    live = arrays.load(core.folder / "live.arrow")["live"]
    return Core.of(events, live, core.facts["until"], job.config.filter.min_user_events)


def _category_rule(job: Job, events: Table, listed: Table | None, counts: Array) -> Array:
    rules, codes = job.config.filter, np.flatnonzero(counts)
    items = item_facts.describe(events, listed, codes)
    categories = item_facts.categories_at(items.paths, item_facts.category_level(job))
    key = "min_category_items" if rules.min_category_items else "drop_multi_category"
    item_facts.require_categories(categories, f"filter.{key}")
    category = view(categories.indices.fill_null(-1)) + 1
    sizes = np.bincount(category, minlength=1)
    sizes[0] = 0  # an item without a category is in none that is large enough
    allowed = np.zeros(len(counts), bool)
    allowed[codes] = (sizes[category] >= rules.min_category_items) & ~(
        items.multi & rules.drop_multi_category
    )
    return allowed


def _core(
    cluster: Cluster,
    events: Table,
    live: Array,
    until: int,
    min_user: int,
    min_item: int,
    iterate: bool,
) -> tuple[Array, list[int]]:
    """The live items, and the events left after each round."""
    if not iterate:
        counts, _ = _round(cluster, Core.of(events, live, until, 1), fringe=False)
        counts, _ = _round(
            cluster, Core.of(events, counts >= min_item, until, min_user), fringe=False
        )
        return counts > 0, [int(counts.sum())]
    rounds: list[int] = []
    while True:
        counts, fringe = _round(cluster, Core.of(events, live, until, min_user), fringe=True)
        if not ((counts > 0) & (counts < min_item)).any():
            return counts > 0, [*rounds, int(counts.sum())]
        lengths, items = map(np.concatenate, zip(*fringe, strict=True))
        settled = len(items) == counts.sum()
        # The users who are closest to leaving are peeled here, to the end. That takes in one round
        # the long chains of removals that would otherwise cost a Spark job for each link.
        counts = peel(segments.offsets_of(lengths), items, counts, min_user, min_item)
        live = counts > 0
        rounds.append(int(counts.sum()))
        if settled or not live.any():
            return live, rounds


def _round(cluster: Cluster, core: Core, *, fringe: bool) -> tuple[Array, Fringe]:
    room = FRINGE_EVENTS // core.shards if fringe else 0

    def closest(shard: int, counts: Array) -> tuple[Array, Array]:
        events = Events.read(core.events, shard)
        stops, left = core.count(events)
        count_items(events.offsets, stops, events.items, left, counts)
        users = np.argsort(left, kind="stable")[np.count_nonzero(left == 0) :]
        users = users[left[users].cumsum() <= room]
        items = events.items[segments.ranges(events.offsets[users], stops[users])[1]]
        return left[users], items[segments.look_up(core.live, items)]

    def count(shards: list[int]) -> tuple[Array, Fringe]:
        counts = np.zeros(core.size, np.int32)
        found = [closest(shard, counts) for shard in shards]
        return counts * core.live, found

    return cluster.fold_runs(range(core.shards), count)
