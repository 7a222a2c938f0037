"""What the commands share: their options, their output and their exit codes."""

import atexit
import gc
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from rankgate.config.redaction import described
from rankgate.errors import EXIT_CODES, RankgateError

app = typer.Typer(
    help="Exact, gated offline evaluation of recommenders.\n\n"
    "Exit codes: 0 passed, 1 unexpected failure, 2 bad config or input, 3 the gate failed, "
    "4 a guarded model regressed, 5 a model failed to score.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="The TOML config.")]
Date = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day of data used.")]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a config key.")
]
Json = Annotated[bool, typer.Option("--json", help="Put the result alone on standard output.")]


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"rankgate {version('rankgate')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def output(value: Any, as_json: bool, show: Callable[[Any, Any], None]) -> None:
    if as_json:
        print(json.dumps(value, allow_nan=False, indent=1))
    else:
        from rich.console import Console

        show(value, Console(highlight=False))


def finish(result: dict[str, Any], as_json: bool) -> NoReturn:
    from rankgate.reporting import terminal, verdict

    output(result, as_json, terminal.show)
    if as_json and result["status"] != "passed":
        print(verdict(result), file=sys.stderr)
    raise typer.Exit(EXIT_CODES[result["status"]])


def main() -> None:
    # Importing Prefect and Great Expectations makes a million objects that live to the end.
    # Searching them for garbage, again and again and once more at exit, would take seconds.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="rankgate")
    except Exception as error:
        if os.environ.get("RANKGATE_DEBUG"):
            raise
        hint = (
            "" if isinstance(error, RankgateError | OSError) else " (RANKGATE_DEBUG=1 shows more)"
        )
        print(f"rankgate: {described(error)}{hint}", file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, RankgateError) else 1)
