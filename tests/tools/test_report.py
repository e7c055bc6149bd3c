"""`tiltyard report`."""

import json
import os
import re
import shutil
import subprocess
from html import escape, unescape
from pathlib import Path

import numpy as np
import pytest
import yaml

from tiltyard.cli.main import main
from tiltyard.metrics import history
from tiltyard.metrics.stats import ELO, LESSON, REWARD, Period
from tiltyard.metrics.tensorboard import TensorBoardWriter
from tiltyard.metrics.timers import Timers
from tiltyard.tools.report.charts import band

from support import SHARED, needs_shared, posix_only

HOSTILE = '<img src=x onerror="document.title=1">$\\x$'


def log(folder, first_step, points, tags=(REWARD,)):
    writer = TensorBoardWriter(Path(folder), str(first_step), first_step, settings="")
    for step, value in points.items():
        period = Period()
        for tag in tags:
            period.add(tag, value)
        writer.write(step, period)
    writer.close()


def run(name, seed, beta, behavior="A", tags=(REWARD,)):
    log(f"results/{name}/{behavior}", 0, {100: seed, 200: 2 * seed}, tags)
    settings = {"behaviors": {behavior: {"beta": beta, "lambd": 1}}, "env_settings": {"seed": seed}}
    Path(f"results/{name}/configuration.yaml").write_text(yaml.safe_dump(settings))
    Path(f"results/{name}/run_logs").mkdir()
    Path(f"results/{name}/run_logs/timers.json").write_bytes(Timers().as_json())


def report(*runs):
    assert main(["report", *map(str, runs), "--output", "r.html"]) == 0
    return Path("r.html").read_text(encoding="utf-8")


def test_seeds_form_a_band_and_only_the_settings_that_differ_stand_out():
    for seed in (1, 2, 3):
        run(f"low-{seed}", seed, 0.1)
    run("high", 1, 0.7, tags=[REWARD, ELO, f"{LESSON}/wall"])
    page = report("results")
    assert "low-1 and 2 more" in page
    assert re.findall("<figcaption>(.*?)<", page) == [REWARD, ELO, f"{LESSON}/wall"]
    differing = page.partition("Settings that differ")[2].partition("<details>")[0]
    assert re.findall("<td>(.*?)<", differing) == ["behaviors.A.beta", "0.7", "0.1"]
    assert "Where the time went" in page
    assert not re.search(r"https?:|<script|<link|src=", page)


def test_a_band_has_the_runs_that_got_that_far():
    expected = [[0, 5, 10, 20], [1, 2.5, 4, 9], [0, 1.5, 3, 9], [2, 3.5, 5, 9]]
    np.testing.assert_allclose(band([{0: 0, 10: 3}, {0: 2, 5: 3.5, 10: 5, 20: 9}]), expected)


def test_what_a_crash_left_behind_is_dropped():
    log("A", 0, {100: 1, 200: 2, 300: 3, 400: np.nan})
    (first,) = Path("A").iterdir()
    first.write_bytes(first.read_bytes() + b"\xff" * 40)
    log("A", 100, {200: 7})
    assert history.curves(Path("A")) == {REWARD: {100: 1, 200: 7}}


@pytest.mark.parametrize("junk", [b"", b"[1]", b'{"children": {"a": 1}, "A": {"checkpoints": 1}}'])
def test_damaged_files_leave_the_rest(junk):
    run("a", 1, 0.1)
    for name in ("configuration.yaml", "run_logs/timers.json", "run_logs/training_status.json"):
        Path("results/a", name).write_bytes(junk)
    assert REWARD in report("results/a")


def test_bad_input(capsys, monkeypatch):
    assert main(["report", "nothing", "-o", "r.html"]) == 1
    assert "nothing is not a run's folder" in capsys.readouterr().err
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert main(["report", ".", "-o", "r.html"]) == 1
    assert "pip install matplotlib" in capsys.readouterr().err


@needs_shared
def test_runs_of_mlagents_are_read():
    runs = {path.name: history.read(path) for path in history.find_runs([SHARED / "corpus/runs"])}
    maze = runs["maze"]
    timers = json.loads((maze.folder / "run_logs/timers.json").read_text())
    last = timers["gauges"]["AgentMaze.Environment.CumulativeReward.mean"]["value"]
    assert maze.curves["AgentMaze"][REWARD][500_000] == pytest.approx(last)
    assert sum(maze.seconds.values()) == pytest.approx(timers["total"], rel=0.02)
    assert all(run.seconds["game"] > 0 for run in runs.values())
    assert "AimAgent" in report(runs["aim_hybrid"].folder, runs["timers_prey"].folder)


@posix_only
def test_names_are_escaped():
    run(HOSTILE, 1, HOSTILE, behavior=HOSTILE, tags=[REWARD, f"</svg>{HOSTILE}"])
    page = report("results")
    assert "<img" not in page
    assert HOSTILE in unescape(page)


@posix_only
@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium")
def test_in_chromium_names_stay_text(tmp_path):
    run(HOSTILE, 1, HOSTILE, behavior=HOSTILE, tags=[REWARD, f"</svg>{HOSTILE}"])
    run("plain", 2, 0.1)
    report("results")
    quiet = ["--no-first-run", "--disable-background-networking", "--disable-component-update"]
    line = ["chromium", "--headless", "--disable-gpu", "--disable-sync", *quiet, "--dump-dom"]
    line += [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    dom = subprocess.check_output([*line, (tmp_path / "r.html").as_uri()], text=True, timeout=120)
    assert f"<h2>{escape(HOSTILE, quote=False)}</h2>" in dom
    assert "<title>Tiltyard report</title>" in dom
    assert (dom.count("<svg"), dom.count("<img")) == (3, 0)
