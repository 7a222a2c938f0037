"""The split: the filtered events, each with its part, and the catalogue of their items."""

from dataclasses import replace

import numpy as np

from rankgate.kernels import cuts, hashing, segments
from rankgate.kernels.compiled import Array
from rankgate.kernels.events import PARTS, TEST, ItemTotals, parts_by_last_item, parts_by_time
from rankgate.spark_jobs import items as item_facts
from rankgate.spark_jobs.cluster import add
from rankgate.spark_jobs.core import read_core
from rankgate.spark_jobs.cuts import find_cuts
from rankgate.spark_jobs.job import Job
from rankgate.spark_jobs.parts import read_part
from rankgate.spark_jobs.vocabulary import read_vocabulary
from rankgate.spark_jobs.window import Window
from rankgate.store import Facts, Location, Table, arrays
from rankgate.store.arrays import view
from rankgate.store.layout import IN_WINDOW, ITEMS, Catalogue, Events


def split_events(
    job: Job, window: Window, events: Table, listed: Table | None, core: Table
) -> Table:
    split = job.config.split

    def write(folder: Location) -> Facts:
        kept = read_core(job, events, core)
        instants = core.facts["cuts"]
        if split.kind == "time" and instants is None:
            total, span = core.facts["rounds"][-1], events.facts["span"]
            instants = find_cuts(job, window, kept.shards, kept.read, total, span)
        # A logged slate may show items that the filter dropped, so all of them get a code.
        coded = kept
        if job.config.candidates.sampling == "logged":
            coded = replace(
                kept, packed=np.packbits(arrays.load(events.folder / IN_WINDOW)["item"])
            )
        vocabulary, validation = events.folder / ITEMS, split.has_validation

        def cut(shards: list[int]) -> tuple[Facts, ItemTotals]:
            keys, code = read_vocabulary(vocabulary).keys, coded.live.cumsum(dtype=np.int32) - 1
            facts, totals = Facts(), ItemTotals.empty(int(coded.live.sum()))
            for shard in shards:
                own = kept.read(shard)
                if instants:
                    own = replace(own, parts=parts_by_time(own.times, *instants))
                else:
                    own = replace(own, parts=parts_by_last_item(own.offsets, validation=validation))
                facts = add(facts, _described(own, keys))
                own = replace(own, items=segments.look_up(code, own.items))
                own.write(folder, shard)
                totals.count(own.items, own.times, own.parts)
            return facts, totals

        facts, totals = job.cluster.fold_runs(range(kept.shards), cut)
        counts, first_times = totals.counts, totals.first_times
        first_tested, last_trained = min(facts.pop("first_tested")), max(facts.pop("last_trained"))
        codes, names = np.flatnonzero(coded.live), read_vocabulary(vocabulary)
        known = item_facts.describe(events, listed, codes)
        categories = item_facts.categories_at(known.paths, item_facts.category_level(job))
        ids = names.texts.take(codes).cast("string")
        Catalogue(
            ids, names.keys[codes], counts, first_times, known.paths, categories, known.kept
        ).write(folder)

        test_start = instants[1] if instants else first_tested
        raw = _clicks_since(job, window, test_start) if instants else events.facts["clicking_users"]
        return (
            facts
            | dict(zip(PARTS, counts.sum(1).tolist(), strict=True))
            | {
                "items": int(np.count_nonzero(counts.sum(0))),
                "train_digest": f"{facts['train_digest'] % 2**64:016x}",
                "cuts": instants,
                "test_start": test_start,
                "trained_until": test_start if instants else last_trained + 1,
                "raw_test_clicks": raw,
                "shards": kept.shards,
            }
        )

    return job.store.table("split", (core.key, split), write)


def _described(events: Events, item_keys: Array) -> Facts:
    user_keys = np.repeat(events.keys, np.diff(events.offsets))
    keys = hashing.combine(user_keys, segments.look_up(item_keys, events.items), events.times)
    test = events.parts == TEST
    tied = test & ~segments.changes(segments.owners(events.offsets), events.times)
    return {
        "users": len(events.keys),
        "tied_targets": int(tied.sum()),
        "train_digest": hashing.total(keys[~test]),
        "first_tested": [int(events.times[test].min(initial=cuts.DUSK))],
        "last_trained": [int(events.times[~test].max(initial=cuts.DAWN))],
    }


def _clicks_since(job: Job, window: Window, start: int) -> int:
    """The raw clicks of the test period. Only a day that the cut divides is read again."""
    timezone = job.config.timezone
    day = cuts.moment(start, timezone).date()
    whole = sum(n for other, n in window.clicks.items() if other >= str(day))
    opens = cuts.midnight(day, timezone)
    files = [file for file, part in window.parts if str(day) in part["clicks"]]
    if opens == start or not files:
        return whole

    def earlier(file: Location) -> int:
        batch, _, clicks = read_part(file)
        times = view(batch["time"])
        return int((clicks & (times >= opens) & (times < start)).sum())

    return whole - job.cluster.fold(files, earlier)
