"""A model whose scores were made elsewhere: a table that matches the candidates one to one."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankgate import readers
from rankgate.config.load import anchor
from rankgate.config.schema import Source
from rankgate.errors import InputError, ModelError
from rankgate.kernels import hashing, segments
from rankgate.scorers.id_index import IdIndex
from rankgate.spark_jobs import by_user
from rankgate.spark_jobs.cluster import Parcels
from rankgate.spark_jobs.job import Job
from rankgate.spark_jobs.model_input import request_ids, user_keys_of
from rankgate.store import Facts, Location, Table, arrays
from rankgate.store.arrays import view
from rankgate.store.layout import Events, Requests, read_catalogue, scores_to_batch, shard_file

_COLUMNS = {
    "request": readers.Column(None, "id"),
    "item": readers.Column(None, "id"),
    "score": readers.Column(None, "number"),
}
_SHUFFLED = pa.schema({"item": pa.int32(), "score": pa.float64()})


def join_scores(job: Job, split: Table, requests: Table, name: str, path: str) -> Table:
    path, shards = anchor(path, job.config.folder), split.facts["shards"]
    events, source = split.folder, requests.folder

    def send(piece: readers.Piece) -> Parcels:
        for parsed in readers.read_table(piece):
            readers.refuse_rejected(parsed, str(piece.file.location))
            request, item = (arrays.whole(parsed.rows[name]) for name in ("request", "item"))
            codes = _item_index(events).positions(item.dictionary).fill_null(-1)
            columns = {
                "item": codes.take(item.indices),
                "score": arrays.whole(parsed.rows["score"]),
            }
            yield from by_user.scatter(request, columns, shards, user_keys_of(request.dictionary))

    def write(folder: Location) -> Facts:
        pieces = readers.plan_table([path], _COLUMNS)
        faults, digest = job.cluster.exchange(
            job.cluster.scatter(pieces, send, shards),
            shards,
            lambda shard, parcels: _match(events, source, folder, shard, parcels),
        )
        if found := [f"{count:,} {fault}" for fault, count in faults.items() if count]:
            raise InputError(
                f"{path} does not match the {requests.facts['candidates']:,} candidates: "
                f"{', '.join(found)}. Score the test requests of this run's `rankgate export`."
            )
        return {"version": f"{digest % 2**64:016x}"}

    try:
        files = [file.identity for file in readers.list_files(Source(path=(path,)))]
        return job.store.table("scores", (requests.key, files), write)
    except InputError as error:
        raise ModelError(f"Model {name!r}: {error}") from None


@functools.lru_cache(maxsize=1)
def _item_index(split: Location) -> IdIndex:
    return IdIndex(read_catalogue(split).items)


def _match(
    split: Location, source: Location, folder: Location, shard: int, parcels: list[pa.Buffer]
) -> tuple[dict[str, int], int]:
    given, events = by_user.gather(parcels, _SHUFFLED), Events.read(split, shard)
    blocks, width = list(Requests.read(source, shard)), len(read_catalogue(split)) + 1
    ids = pa.concat_arrays([request_ids(events, block) for block in blocks])
    known = view(pc.index_in(given.users, ids).fill_null(-1)).astype(np.int64)
    pairs = known[given.user_of_row] * width + view(given.rows["item"]) + 1
    order = np.argsort(pairs)
    pairs, scores = pairs[order], view(given.rows["score"].fill_null(np.nan))[order]

    faults, matched, done, digest = dict.fromkeys(("missing", "repeated", "NaN"), 0), 0, 0, 0
    with arrays.appending(shard_file(folder, shard)) as append:
        for block in blocks:
            wanted = (
                (segments.owners(block.offsets) + np.int64(done)) * width + block.candidates + 1
            )
            first = pairs.searchsorted(wanted)
            count = pairs.searchsorted(wanted, "right") - first
            found = np.zeros(len(wanted))
            found[count > 0] = scores[first[count > 0]]
            append(scores_to_batch(found))
            faults["missing"] += int((count == 0).sum())
            faults["repeated"] += int(np.maximum(count - 1, 0).sum())
            faults["NaN"] += int(np.isnan(found).sum())
            keys = hashing.combine(
                np.repeat(block.key, np.diff(block.offsets)), found.view(np.uint64)
            )
            digest += hashing.total(
                hashing.combine(keys, read_catalogue(split).keys[block.candidates])
            )
            matched, done = matched + int(count.sum()), done + len(block)
    return faults | {"extra": len(pairs) - matched}, digest
