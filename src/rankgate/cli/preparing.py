"""The commands that prepare for an evaluation: warm-up, init, export and train."""

import shlex
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rankgate import api
from rankgate.cli.app import ConfigFile, Date, Json, Sets, app, finish, output
from rankgate.config import Config, load
from rankgate.config.load import assigned
from rankgate.config.schema import MAX_NEGATIVES
from rankgate.errors import ConfigError, GateError

Format = Literal["parquet", "recbole", "recommenders"]
TrainNegatives = typer.Option(
    min=1, max=MAX_NEGATIVES, metavar="N", help="Negatives for each training request."
)


def _export(
    config: Config, date: str | None, to: str, negatives: int | None, format: Format
) -> dict[str, Any]:
    day = api.as_date(date)

    from rankgate.flows.launch import run_once
    from rankgate.reporting.progress import Progress
    from rankgate.spark_jobs.export import Export
    from rankgate.store import Location

    wanted = Export(Location.of(to), negatives or (1 if format == "recommenders" else None), format)
    wanted.check(config.candidates.negatives)
    return run_once(config, day, Progress(), gate_only=True, export=wanted)


@app.command()
def warm_up() -> None:
    """Do an installation's one-off work now, so that every run starts sooner."""
    from rankgate import warming

    print(f"Ready. Spark's classes are in {warming.warm_up()}", file=sys.stderr)


@app.command()
def init(
    logs: Annotated[list[str], typer.Argument(metavar="LOG...", help="Files, folders or globs.")],
    to: Annotated[Path, typer.Option(metavar="FILE", help="The config to write.")] = Path(
        "rankgate.toml"
    ),
    force: Annotated[
        bool, typer.Option("--force", help="Replace the config if it exists.")
    ] = False,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Look at a log, write a commented config that passes, and print what it keeps."""
    if to.exists() and not force:
        raise ConfigError(f"{to} exists. Choose another file with --to, or pass --force.")

    from rankgate.init import propose

    proposal = propose(logs, sets or (), folder=to.absolute().parent)
    to.parent.mkdir(parents=True, exist_ok=True)
    to.write_text(proposal.toml, "utf-8")

    def show(_: object, console: Any) -> None:
        steps = [f"{rows:>14,}  {step}" for step, rows in proposal.funnel]
        then = "" if proposal.problem else f" Next: rankgate run {shlex.quote(str(to))}"
        lines = [*steps, "", *proposal.notes, f"Wrote {to}.{then}"]
        console.print("\n".join(lines), markup=False, emoji=False, soft_wrap=True)

    facts = {"config": str(to), "funnel": dict(proposal.funnel), "notes": proposal.notes}
    output(facts | {"problem": proposal.problem}, as_json, show)
    if proposal.problem:
        raise GateError(proposal.problem)


@app.command()
def export(
    config: ConfigFile,
    to: Annotated[
        str, typer.Option(metavar="DIR", help="A new folder or URI, or an earlier export's.")
    ],
    date: Date = None,
    train_negatives: Annotated[int | None, TrainNegatives] = None,
    format: Annotated[Format, typer.Option(help="Also write another library's files.")] = "parquet",
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Write a gated run's events, requests and labels, with the log's own ids."""
    result = _export(load(config, sets or ()), date, to, train_negatives, format)
    if "export" in result:
        print(f"Exported to {result['export']['to']}", file=sys.stderr)
    finish(result, as_json)


@app.command()
def train(
    config: ConfigFile,
    model: Annotated[str, typer.Argument(help="din, dhan, surge, gru4rec or dien.")],
    to: Annotated[Path, typer.Option(metavar="DIR", help='The folder for `onnx = "DIR"`.')],
    date: Date = None,
    train_negatives: Annotated[int, TrainNegatives] = 4,
    option: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A training setting.")
    ] = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Train one of the papers' models on a run's export."""
    settings, options = load(config, sets or ()), assigned(option or ())

    from rankgate.reference import train as training

    longest, spared = training.check(model, to, options).max_history, list(sets or ())
    if settings.candidates.negatives == "all":  # the test's candidates play no part in training
        spared.append("candidates.negatives=1")
    if settings.history.max_length == "all":  # every prefix in full would grow with the square
        spared.append(f"history.max_length={longest}")
    settings = load(config, spared)
    with tempfile.TemporaryDirectory(prefix="rankgate-") as folder:
        result = _export(settings, date, folder, train_negatives, "parquet")
        if result["status"] != "passed":
            finish(result, as_json)
        card = training.train(Path(folder), model, to, seed=settings.seed, options=options)
    output(
        card,
        as_json,
        lambda _, console: console.print(f'Trained. Use it with onnx = "{to}"', markup=False),
    )
