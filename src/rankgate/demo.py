"""The demo: a synthetic log, a commented config, and a few nights of results."""

import datetime as dt
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from rankgate.config import load
from rankgate.errors import ConfigError, RankgateError
from rankgate.flows.launch import run_backfill
from rankgate.reporting.progress import Progress
from rankgate.store import Facts
from rankgate.synthetic import write_log

_MARKER = ".rankgate-demo"
_LAST_DAY = dt.date(2017, 12, 4)
_NIGHTS = 4


def run_demo(to: Path, sets: Iterable[str] = (), progress: Progress | None = None) -> Facts:
    """The last night's result. A rerun keeps the folder's log and config, edited or not."""
    progress = progress or Progress()
    file = furnish(to)
    config = load(file, sets)
    last = config.window.end or _LAST_DAY
    result = run_backfill(config, last - dt.timedelta(_NIGHTS - 1), last, progress)[-1]
    if result["status"] == "error":
        raise (ConfigError if result["exit_code"] == 2 else RankgateError)(result["error"])
    progress.console.print(
        f"\nTo try a change, edit {file} and: rankgate run {file}\n",
        style="dim",
        markup=False,
        soft_wrap=True,
    )
    return result


def furnish(folder: Path) -> Path:
    """The demo's config, beside its log."""
    if not (folder / _MARKER).exists():
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ConfigError(f"{folder} exists and is not a demo's. Give --to a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARKER).touch()
    log, config = folder / "clicks.csv", folder / "demo.toml"
    if not log.exists():
        draft = folder / ".clicks.draft"
        write_log(draft, 200_000, mean_length=70, items=6_000, days=10)
        draft.replace(log)
    if not config.exists():
        config.write_bytes(resources.files("rankgate").joinpath("demo.toml").read_bytes())
    return config
