"""Whole processes, timed from outside, with the peak memory of everything that they start."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import tomlkit

from benchmarks import logs
from benchmarks.logs import WORK

ROOT = Path(__file__).parent.parent
RANKGATE = Path(sys.executable).with_name("rankgate")
ROWS = 20_000_000
POPULARITY = {"popularity": {"builtin": "popularity"}}
IDLE = {"idle": {"python": "idle_model:score"}}
BUILT_IN = {name: {"builtin": name} for name in ("popularity", "random", "item-knn", "markov")}
# No Prefect server but the command's own, and no telemetry from any contender.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PREFECT_API_URL"} | {
    "PREFECT_HOME": str(WORK / "prefect"),
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "GX_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "SPARK_LOCAL_IP": "127.0.0.1",
}


@dataclass(frozen=True)
class Measured:
    seconds: float
    gib: float
    output: dict[str, Any]  # what the process printed, if that is JSON

    @property
    def stages(self) -> dict[str, float]:
        return {stage["stage"]: stage["seconds"] for stage in self.output.get("stages", ())}

    def __str__(self) -> str:
        stages = self.stages and self.stages | {"other": self.seconds - sum(self.stages.values())}
        times = ", ".join(f"{name} {seconds:.1f}" for name, seconds in stages.items())
        return f"{self.seconds:.2f} s, {self.gib:.2f} GiB" + (times and f" ({times})")


class Failed(Exception):
    pass


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--scale", type=float, default=1.0, help="multiplies every size")
    return options


def measure(*command: object, exits: int = 0) -> Measured:
    WORK.mkdir(exist_ok=True)
    peak, done = 0, threading.Event()

    def watch(root: psutil.Process) -> None:
        nonlocal peak
        pause = 0.2
        while not done.wait(pause):
            began = time.thread_time()
            peak = max(peak, _memory(root))
            pause = max(0.2, 50 * (time.thread_time() - began))  # at most 2% of a core

    started = time.perf_counter()
    with psutil.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
        cwd=WORK, env=ENVIRONMENT,
    ) as process:  # fmt: skip
        threading.Thread(target=watch, args=[process], daemon=True).start()
        out, errors = process.communicate()
    seconds = time.perf_counter() - started
    done.set()
    if process.returncode != exits:
        raise Failed(f"{' '.join(map(str, command))}: exit {process.returncode}\n{errors[-2000:]}")
    return Measured(seconds, peak / 2**30, json.loads(out) if out.startswith("{") else {})


def _memory(root: psutil.Process) -> int:
    """PSS counts a shared page once, and includes the pages of mapped files. Only Linux has it."""
    total = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                linux = sys.platform == "linux"
                total += process.memory_full_info().pss if linux else process.memory_info().rss
    return total


def run_cold(name: str, log: Path, /, **settings: Any) -> Measured:
    """`rankgate run` on an empty store: `surge-taobao` with popularity, unless told otherwise."""
    warm_up()
    return _run(name, log, settings)


def configured(folder: Path, log: Path, settings: dict[str, Any]) -> Path:
    shutil.copy(Path(__file__).with_name("idle_model.py"), folder)
    config = {"protocol": "surge-taobao", "store": "store", "models": POPULARITY} | settings
    config["log"] = {"path": str(log)} | config.get("log", {})
    stated = {key: value for key, value in config.items() if value is not None}
    (folder / "bench.toml").write_text(tomlkit.dumps(stated))
    return folder / "bench.toml"


def _run(name: str, log: Path, settings: dict[str, Any]) -> Measured:
    folder = WORK / "runs" / f"{name}-on-{log.stem}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        return measure(RANKGATE, "run", configured(folder, log, settings), "--json")
    finally:
        if name != "baseline":  # whose tables the rerun needs
            shutil.rmtree(folder / "store" / "tables", ignore_errors=True)


def warm_up() -> None:
    """Kernels, Spark's class archive and Prefect's database are made once for an installation."""
    marker = WORK / "warm"
    kernels = max(file.stat().st_mtime for file in ROOT.glob("src/rankgate/kernels/*.py"))
    if not marker.exists() or marker.stat().st_mtime < kernels:
        measure(RANKGATE, "warm-up")
        _run("warm-up", logs.taobao(200_000), {"models": BUILT_IN | IDLE})
        marker.touch()


def save(name: str, scale: float, measured: Measured) -> Measured:
    file = _saved(name, scale)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(vars(measured)))
    return measured


def saved(name: str, scale: float) -> Measured | None:
    file = _saved(name, scale)
    return Measured(**json.loads(file.read_text())) if file.exists() else None


def _saved(name: str, scale: float) -> Path:
    return WORK / "results" / f"scale-{scale:g}" / f"{name}.json"


def peer(script: str, *arguments: object) -> Measured:
    """Run a script of `peers/` in the peers' own environment, which is made when first needed."""
    folder, environment = Path(__file__).with_name("peers"), ROOT / ".venv-peers"
    wanted, installed = folder / "requirements.txt", environment / "requirements.txt"
    python = environment / "bin" / "python"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        shutil.copy(wanted, installed)
    return measure(python, folder / script, *arguments)


def judged(what: str, figure: float, relation: str, target: float) -> bool:
    met = {"<=": figure <= target, "<": figure < target, ">=": figure >= target}[relation]
    print(f"  {'met   ' if met else 'MISSED'} {what}: {figure:.3g} (target {relation} {target:g})")
    return met
