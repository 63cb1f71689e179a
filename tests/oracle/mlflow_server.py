"""Trains base.toml against an MLflow server that comes and goes, and prints what that then has."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

from mlflow import MlflowClient

EXPERIMENT = "an experiment & more"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextlib.contextmanager
def server(port):
    def answers():
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200

    command = ["mlflow", "server", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///mlflow.db"]
    process = subprocess.Popen(command, stdout=sys.stderr, start_new_session=True)
    try:
        wait_until(answers)
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def training(folder, *settings):
    callback = "{ path = 'track.MLflow', args = { interval = 0.2, tags.team = 'speech' } }"
    command = ["trainer", "-C", "base.toml", "-o", folder, "--resume-if-exists"]
    for setting in (f"callbacks.mlflow={callback}", 'metrics."top@1".path=std.Accuracy', *settings):
        command += ["--set", setting]
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        try:
            yield process
            process.wait(120)
        finally:
            process.kill()


def run_named(name):
    experiment = client.get_experiment_by_name(EXPERIMENT)
    runs = client.search_runs([experiment.experiment_id]) if experiment else []
    return next((run for run in runs if run.info.run_name == name), None)


def logged_step(folder):
    lines = Path(folder, "metrics.jsonl").read_text().splitlines()
    return json.loads(lines[-2])["step"]


def sent_epoch(name):
    run = run_named(name)
    return run.data.metrics.get("train/epoch", 0) if run else 0


def describe(run):
    name, run_id = run.info.run_name, run.info.run_id
    metrics = {
        key: sorted(
            [metric.step, 0 if "second" in key else metric.value]
            for metric in client.get_metric_history(run_id, key)
        )
        for key in run.data.metrics
    }
    renamed = [metrics.pop(key) for key in list(metrics) if key.startswith("validation/top_1-")]
    Path("downloads", name).mkdir(parents=True)
    client.download_artifacts(run_id, "", f"downloads/{name}")
    return {
        "name": name,
        "metrics": metrics,
        "renamed_steps": sum(map(len, renamed)),
        "params": run.data.params,
        "tags": run.data.tags,
        "config": Path("downloads", name, "config.toml").read_text(),
    }


def break_and_resume(port, statuses):
    # Long epochs and few lines, since a server takes only some thousand numbers a second.
    slow = ["train_dataset.args.size=40000", "trainer.train.log_interval=1000"]
    endless = [*slow, "trainer.train.max_steps=100000000"]
    log = Path("broken/logs/rank0.log")
    with contextlib.ExitStack() as stack:
        with server(port):
            process = stack.enter_context(training("broken", *endless))
            wait_until(lambda: sent_epoch("broken") >= 2)
        wait_until(lambda: "training goes on" in log.read_text())
        before = logged_step("broken")
        wait_until(lambda: logged_step("broken") > before + 5000)
        with training("unsent"):
            pass
        stack.enter_context(server(port))
        wait_until(lambda: "answers again" in log.read_text())
        process.kill()
        process.wait()
        statuses.append(run_named("broken").info.status)

        # Without its newest checkpoint, the run repeats steps that the server has.
        newest = Path("broken/checkpoints/latest").resolve()
        (newest / "model.safetensors").write_bytes(b"damaged")
        before = sent_epoch("broken")
        with training("broken", *endless) as process:
            wait_until(lambda: sent_epoch("broken") > before)
            process.terminate()
        statuses.append(run_named("broken").info.status)
        with training("broken", *slow, f"trainer.train.max_steps={logged_step('broken') + 3000}"):
            pass
        statuses.append(run_named("broken").info.status)
        with training("failed", "callbacks.f={path='probe.Fault', args={step=2, action='throw'}}"):
            pass
        statuses.append(run_named("failed").info.status)
        with training("unsent"):
            pass
        statuses.append(run_named("unsent").info.status)
        runs = client.search_runs([client.get_experiment_by_name(EXPERIMENT).experiment_id])
        return sorted(map(describe, runs), key=lambda run: run["name"])


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    os.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{port}"
    os.environ["MLFLOW_EXPERIMENT_NAME"] = EXPERIMENT
    client = MlflowClient()
    statuses = []
    runs = break_and_resume(port, statuses)
    json.dump({"runs": runs, "statuses": statuses}, sys.stdout)
