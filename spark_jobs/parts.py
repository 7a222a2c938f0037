"""The parts that ingest stores: typed rows, their quarantine, and which rows are used.

A part holds every readable row. `log.where` is Spark SQL, so Spark judges it, but only on each
part's distinct *cases* of the columns that it names; the verdicts are stored beside the part.
"""

import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rankgate import readers
from rankgate.errors import ConfigError
from rankgate.kernels.compiled import Array
from rankgate.kernels.cuts import count_days
from rankgate.spark_jobs.cluster import Batches, map_batches
from rankgate.spark_jobs.job import Job
from rankgate.store import Facts, Location, arrays
from rankgate.store.arrays import view

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_HEAD = "__part"
# What a task parses: rows, the name of their source, and the folder of that source's table.
Parse = Callable[[Batches], Iterable[tuple["readers.Parsed", str, Location]]]


def read_part(file: Location, verdicts: Array | None = None) -> tuple[pa.RecordBatch, Array, Array]:
    """A part's rows, the mask of those that `log.where` keeps, and the mask of the clicks."""
    batch = arrays.read(file)
    kept = view(arrays.read(_verdicts(file))["kept"]) if verdicts is None else verdicts
    used = kept[view(batch["case"])]
    return (
        batch,
        used,
        used & (view(batch["label"]) == 1) if "label" in batch.schema.names else used,
    )


def _verdicts(part: Location) -> Location:
    return part.parent / f"verdicts-{part.name}"


def write_parts(job: Job, frame: "DataFrame", parse: Parse) -> dict[str, list[Facts]]:
    from pyspark.errors import AnalysisException, ParseException
    from pyspark.sql import functions as F
    from pyspark.sql.pandas.types import from_arrow_schema

    condition = readers.condition(job.config.log)
    schema = pa.schema({_HEAD: pa.binary(), **(condition.columns if condition else {})})
    timezone = job.config.timezone
    cases = map_batches(
        frame,
        lambda b: (_write_part(*found, schema) for found in parse(b)),
        from_arrow_schema(schema),
    )
    try:
        kept = F.coalesce(F.expr(condition.sql if condition else "true"), F.lit(False))
        judged = cases.select(_HEAD, kept.alias("kept"))
        judged.schema  # noqa: B018 (Spark Connect analyses a plan only when asked)
    except (AnalysisException, ParseException) as error:
        raise ConfigError(f"log.where: {str(error).strip().splitlines()[0]}") from None
    return job.cluster.reduce(judged, lambda batches: [_store_verdicts(batches, timezone)])


def _write_part(
    parsed: "readers.Parsed", source: str, folder: Location, schema: pa.Schema
) -> pa.RecordBatch:
    """Store the rows, and return their cases, the first of which carries the part's facts."""
    name, rows = uuid.uuid4().hex, parsed.rows
    judged = arrays.prefixed(rows, "where:")
    case, example = readers.cases(judged.values(), len(rows))
    size = len(example)

    columns = {column: rows[column] for column in rows.schema.names if column not in judged}
    stored = case.astype(np.min_scalar_type(size))
    arrays.write(folder / f"{name}.arrow", {**columns, "case": stored})
    if rejected := parsed.rejected:
        with (folder / f"quarantine/{name}.parquet").writing() as stream:
            pq.write_table(rejected.add_column(0, "file", pa.repeat(source, len(rejected))), stream)
    samples = [f"{row['text'][:120]} ({row['reason']})" for row in rejected[:3].to_pylist()]
    facts = {
        "file": f"{name}.arrow",
        "rows": len(rows),
        "rejected": len(rejected),
        "samples": samples,
    }

    head = pa.array([pickle.dumps((source, folder, facts))], pa.binary())
    picks = pa.array(example, mask=example < 0)
    values = [judged[f"where:{f.name}"].take(picks).cast(f.type) for f in list(schema)[1:]]
    return pa.record_batch(
        [pa.concat_arrays([head, pa.nulls(size - 1, pa.binary())]), *values], schema
    )


def _judged_parts(batches: Batches) -> Iterator[tuple[bytes, Array]]:
    head, verdicts = b"", list[Array]()
    for batch in batches:
        starts = np.flatnonzero(view(batch[_HEAD].is_valid()))
        rest, *runs = np.split(view(batch["kept"]), starts)
        verdicts.append(rest)
        for start, run in zip(starts, runs, strict=True):
            if head:
                yield head, np.concatenate(verdicts)
            head, verdicts = batch[_HEAD][start].as_py(), [run]
    if head:
        yield head, np.concatenate(verdicts)


def _store_verdicts(batches: Batches, timezone: str) -> dict[str, list[Facts]]:
    parts: dict[str, list[Facts]] = {}
    for head, verdicts in _judged_parts(batches):
        source, folder, facts = pickle.loads(head)
        arrays.write(_verdicts(folder / facts["file"]), {"kept": verdicts})
        batch, _, clicks = read_part(folder / facts["file"], verdicts)
        facts["days"], facts["clicks"] = count_days(view(batch["time"]), clicks, timezone)
        parts.setdefault(source, []).append(facts)
    return parts
