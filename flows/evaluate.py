"""The whole job, for one date."""

from typing import Any

from prefect import flow
from prefect.client.schemas import State

from rankgate.errors import ModelError
from rankgate.expectations.run_gate import gate_run
from rankgate.flows.currency import inputs_digest
from rankgate.flows.intake import hold_window
from rankgate.flows.outcome import Outcome
from rankgate.flows.publication import final_state, name_run, publish_run
from rankgate.flows.stages import CURRENT_RUN, Run
from rankgate.spark_jobs.audit import audit
from rankgate.spark_jobs.candidates import draw_candidates, plan_drawing
from rankgate.spark_jobs.core import filter_core
from rankgate.spark_jobs.evaluation import check_full_ranking, surviving_metrics
from rankgate.spark_jobs.events import group_events
from rankgate.spark_jobs.export import export_run
from rankgate.spark_jobs.ingest import ingest
from rankgate.spark_jobs.items import ingest_items
from rankgate.spark_jobs.score import score_model
from rankgate.spark_jobs.split import split_events
from rankgate.spark_jobs.window import days_to_read


@flow(name="rankgate-evaluate", flow_run_name="{name}", persist_result=False)
def evaluate(name: str) -> State[Any]:
    run = CURRENT_RUN.get()
    config = run.job.config

    files = run.files or run.stage("ingest", ingest, days_to_read(config, run.date, run.date))
    window = hold_window(run, files)
    if not run.gate_only:
        run.inputs = run.inputs or inputs_digest(run.job, window)
    name_run(f"{name} {window.date}")
    items = run.stage("items", ingest_items) if config.items else None
    with run.grouping:
        events = run.stage("events", group_events, window)
    core = run.stage("k-core", filter_core, window, events, items)
    split = run.stage("split", split_events, window, events, items, core)
    how = plan_drawing(run.job, split)
    requests = run.stage("candidates", draw_candidates, events, split, how)

    facts = run.stage("audit", audit, (window.start, window.end), split, how, requests)
    outcome = Outcome(config, window, items, events, core, split, requests, facts.facts)
    outcome.gate = run.stage(
        "gate", gate_run, window, core, split, how, requests, facts, outcome.ledger
    )

    if outcome.gate.passed and run.export:
        outcome.exported = run.stage("export", export_run, run.export, window, events, split)
    if outcome.gate.passed and not run.gate_only:
        scored = {}
        for model in config.models:
            try:
                scored[model] = run.stage(
                    f"score: {model}", score_model, window.date, split, how, requests, model
                )
            except ModelError as error:
                outcome.failures[model] = str(error)
        metrics = run.stage(
            "metrics", surviving_metrics, split, how, requests, scored, outcome.failures
        )
        outcome.record(scored, metrics)
        if metrics and config.candidates.full_check_users and how.negatives and not how.logged:
            models = list(metrics.facts["models"])
            outcome.full_check = run.stage(
                "full check", check_full_ranking, window.date, events, split, how, requests, models
            )

    run.await_turn()
    run.result = run.stage("report", publish_run, run, outcome)
    return final_state(run.result)


def execute(run: Run) -> None:
    """Run the flow, or subflow, and leave its result in `run`. Only an error is raised."""
    token = CURRENT_RUN.set(run)
    try:
        state = evaluate(run.job.config.name, return_state=True)
        if not run.result:
            state.result()
    finally:
        CURRENT_RUN.reset(token)
