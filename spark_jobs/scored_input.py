"""Where scored and labelled rows come from: their columns, and files or a frame."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from rankgate import readers
from rankgate.errors import InputError
from rankgate.spark_jobs.cluster import Batches, Cluster, numbers
from rankgate.store import arrays

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Columns:
    """The source's names; None stands for the usual ones."""

    user: str | None
    request: str | None
    label: str | None
    scores: tuple[str, ...]
    by: tuple[str, ...]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(self.scores)) or ["score"]

    @property
    def wanted(self) -> dict[str, readers.Column]:
        return {
            "user": readers.Column(self.user, "id", key="--user"),
            "request": readers.Column(
                self.request, "id", self.request is not None, key="--request"
            ),
            "label": readers.Column(self.label, "label", key="--label"),
            **{
                f"score:{name}": readers.Column(name, "number", key="--score")
                for name in self.models
            },
            **{f"by:{name}": readers.Column(name, "text", key="--by") for name in self.by},
        }

    @property
    def shuffled(self) -> pa.Schema:
        """A row per run of rows that agree in user, request and slices."""
        return pa.schema(
            {"request": pa.uint64(), "label": pa.large_list(pa.int8())}
            | {f"score:{name}": pa.large_list(pa.float32()) for name in self.models}
            | {f"by:{name}": pa.string() for name in self.by}
        )


@dataclass(frozen=True)
class Rows:
    """A frame whose partitions `parse` turns into rows, each batch with its source's name."""

    frame: "DataFrame"
    parse: Callable[[Batches], Iterable[tuple[readers.Parsed, str]]]
    estimate: int

    @classmethod
    def of_files(
        cls, cluster: Cluster, paths: Sequence[str], columns: Columns, encoding: str
    ) -> "Rows":
        pieces = readers.plan_table(paths, columns.wanted, encoding=encoding)

        def parse(batches: Batches) -> Iterator[tuple[readers.Parsed, str]]:
            for piece in (pieces[number] for number in numbers(batches)):
                yield from (
                    (parsed, str(piece.file.location)) for parsed in readers.read_table(piece)
                )

        width = 8 * len(columns.wanted)
        return cls(
            cluster.numbered(len(pieces)), parse, sum(piece.size for piece in pieces) // width
        )

    @classmethod
    def of_frame(cls, frame: "DataFrame", columns: Columns) -> "Rows":
        found = readers.resolved(columns.wanted, frame.columns, "The frame")
        names, wanted = list(dict.fromkeys(found.values())), columns.wanted
        quoted = [f"`{name.replace('`', '``')}`" for name in names]
        chosen = frame.select(*quoted).toDF(*(f"c{number}" for number in range(len(names))))

        def parse(batches: Batches) -> Iterator[tuple[readers.Parsed, str]]:
            for table in arrays.regrouped(batches, 1_000_000):
                yield (
                    readers.convert_table(table.rename_columns(names), wanted, "The frame"),
                    "The frame",
                )

        if not (rows := frame.count()):
            raise InputError("There are no rows to measure.")
        return cls(chosen, parse, rows)
