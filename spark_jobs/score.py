"""Scoring: every model on the same stored requests."""

import datetime as dt
import hashlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rankgate.config.dates import on_date
from rankgate.errors import ModelError
from rankgate.kernels.compiled import Array
from rankgate.spark_jobs.candidates import Drawing, read_requests
from rankgate.spark_jobs.failures import WorkerCrash
from rankgate.spark_jobs.job import Job
from rankgate.spark_jobs.models import Open, Ready, describe, get_ready
from rankgate.spark_jobs.score_files import join_scores
from rankgate.store import Facts, Location, Table, arrays
from rankgate.store.layout import Events, Requests, read_scores, scores_to_batch, shard_file


@dataclass(frozen=True)
class Scored:
    """A model's scores: stored, or made on demand where the candidates are the whole catalogue."""

    info: Facts
    key: str
    reused: bool
    folder: Location | None = None
    open: Open | None = None

    def read(
        self, how: Drawing, requests: Location, shard: int, reading: str
    ) -> Iterator[tuple[Requests, Array]]:
        events = Events.read(how.split, shard)
        blocks = read_requests(how, requests, shard, events)
        if self.open:
            score = self.open(reading)
            return ((block, score(events, block)) for block in blocks)
        assert self.folder
        return zip(blocks, read_scores(self.folder, shard), strict=True)


def score_model(
    job: Job, date: dt.date, split: Table, how: Drawing, requests: Table, name: str
) -> Scored:
    model = on_date(job.config.models[name], date)
    if model.scores:
        info = describe(job, split, name, model, None)
        if not how.stored:
            raise ModelError(f'Model {name!r}: a table of scores cannot cover negatives = "all".')
        table = join_scores(job, split, requests, name, model.scores)
        return Scored(
            info | {"version": table.facts["version"]}, table.key, table.reused, table.folder
        )

    ready = get_ready(job, split, name, model)
    key = job.store.key("scores", requests.key, ready.version or uuid.uuid4().hex)
    if not how.stored:
        return Scored(ready.info, key, reused=False, open=ready.load())
    if found := job.store.find("scores", key):
        return Scored(ready.info, key, found.reused, found.folder)
    with job.store.drafting("scores") as folder:
        digest = _score(job, split, how, requests, name, ready, folder)
        if ready.version is None:  # equal scores are kept once, and their metrics reused
            key = job.store.key("scores", requests.key, digest)
        if found := job.store.find("scores", key):
            folder.delete()
        table = found or job.store.commit("scores", key, folder, {})
    return Scored(ready.info, key, reused=False, folder=table.folder)


def _score(
    job: Job, split: Table, how: Drawing, requests: Table, name: str, ready: Ready, folder: Location
) -> int:
    """Write the scores. The digest covers them only where the model has no version."""
    source, token = requests.folder, uuid.uuid4().hex
    opener, hashed = ready.load(), ready.version is None

    def score_shards(shards: list[int]) -> tuple[int, int]:
        score, missing, digest = opener(token), 0, 0
        for shard in shards:
            events, content = Events.read(how.split, shard), hashlib.sha256(str(shard).encode())
            with arrays.appending(shard_file(folder, shard)) as append:
                for block in Requests.read(source, shard):
                    scores = score(events, block)
                    missing += int(np.count_nonzero(np.isnan(scores)))
                    append(batch := scores_to_batch(scores))
                    for column in batch.columns if hashed else ():
                        content.update(arrays.view(column.values).data)
            digest += int(content.hexdigest(), 16)
        return missing, digest

    try:
        missing, digest = job.cluster.fold_runs(range(split.facts["shards"]), score_shards)
    except WorkerCrash as error:
        raise ModelError(f"Model {name!r} crashed its process, or ran out of memory.") from error
    if missing:
        raise ModelError(
            f"Model {name!r} has no score for {missing:,} of {requests.facts['candidates']:,} "
            "candidates: they are missing or NaN."
        )
    return digest
