"""What was played is kept, however the recording ends and whatever its file is called."""

import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tiltyard import TiltyardError, demos
from tiltyard.cli.main import main
from tiltyard.core.interrupts import Interrupts
from tiltyard.game import Academy, DemoRecorder
from tiltyard.tools import recording

from support import TILTYARD, posix_only
from support.agents import Diarist
from support.scenes import HERE, constant_model

SHIPPED = """
import os, signal
from tiltyard.game import Academy, Agent, Behavior, DemoRecorder

class Player(Agent):
    def collect_observations(self, sensor):
        sensor.add(self.step_count)

with Academy() as academy:
    academy.add(Player(Behavior("A", observations=1, continuous=1), recorder=DemoRecorder()))
    academy.run(steps=5)
    os.kill(os.getpid(), signal.SIGTERM)
"""


def record_until(number):
    line = [*TILTYARD, "record", f"{HERE}:even", "--episodes", "10000000", "-o", "x.demo"]
    hear_hangups = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # also under nohup
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, text=True, preexec_fn=hear_hangups
    ) as process:
        assert any("Episode 3 " in said for said in process.stdout)
        process.send_signal(number)
        process.stdout.close()  # as the terminal is gone


@posix_only
@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_signal_ends_the_recording_and_keeps_it(name, caplog):
    record_until(getattr(signal, name))
    assert [path.name for path in Path().iterdir()] == ["x.demo"]
    assert demos.read("x.demo").done.sum() >= 3
    assert "never finished" not in caplog.text


@posix_only
def test_a_killed_recording_leaves_a_readable_draft():
    record_until(signal.SIGKILL)
    (draft,) = Path().glob("unfinished-*.demo")
    assert demos.read(draft).done.sum() >= 3


def test_the_file_is_there_when_windows_may_end_the_process(monkeypatch):
    interrupts, found = Interrupts(), []

    def close_the_console():
        interrupts.on_console_event(2)
        found.append(Path("x.demo").exists())

    closer, write = threading.Thread(target=close_the_console), recording._DemoFile.write

    def write_and_close(file, *record, done):
        write(file, *record, done)
        if done and not interrupts.stop.is_set():
            closer.start()
            interrupts.stop.wait()

    monkeypatch.setattr(recording, "Interrupts", lambda: interrupts)
    monkeypatch.setattr(recording._DemoFile, "write", write_and_close)
    assert main(["record", f"{HERE}:even", "--episodes", "50", "-o", "x.demo"]) == 0
    closer.join()
    assert (found, demos.read("x.demo").done.sum()) == ([True], 1)


def test_a_games_own_recorder_loses_no_record_when_the_process_is_ended():
    subprocess.run([sys.executable, "-c", SHIPPED], check=False)
    assert demos.read("Demonstrations/A.demo").observations[0].ravel().tolist() == [1, 2, 3, 4, 5]


@given(st.text(st.characters(), max_size=20))
@example("迷路を歩くエージェント")
@example("🎮" * 16)
@example("caf\udce9")
def test_any_name_fits_the_header(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("demo") / "a.demo"
    demo = demos.Demo(observations=[[[1], [2]]], continuous=[[3], [0]], name=name)
    demos.write(path, demo)
    again = demos.read(path)
    assert name.replace("\udce9", "?").startswith(again.name)
    np.testing.assert_equal(vars(again) | {"name": name}, vars(demo))


def test_a_file_with_a_long_foreign_name_is_recorded_and_converted():
    name = "Прохождение лабиринта.demo"
    assert main(["record", f"{HERE}:even", "--episodes", "2", "-o", name]) == 0
    assert main(["demo", "convert", name, "-o", "again.demo"]) == 0
    assert demos.read("again.demo").done.sum() == 2


@pytest.mark.parametrize(
    ("output", "message"),
    [("m.onnx/x", "Cannot write"), ("new/" + "x" * 300, "Cannot write"), ("taken", "is a folder")],
)
@pytest.mark.parametrize(
    "command", ["record never.py --force -o {}.demo", "play m.onnx --env never.py --video {}.gif"]
)
def test_an_unwritable_output_is_refused_before_the_game_is_loaded(
    capsys, command, output, message
):
    constant_model("m.onnx", 1)
    Path("taken.demo").mkdir()
    Path("taken.gif").mkdir()
    assert main(command.format(output).split()) == 1
    assert message in capsys.readouterr().err
    assert len(list(Path().iterdir())) == 3


def test_a_recording_that_cannot_take_its_name_is_kept_under_another(monkeypatch, capsys):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(recording.files, "move", refuse)
    assert main(["record", f"{HERE}:even", "--episodes", "2", "-o", "x.demo"]) == 1
    (draft,) = Path().iterdir()
    assert f"The recording is in {draft}" in capsys.readouterr().err
    assert demos.read(draft).done.sum() == 2


def test_a_games_recorder_refuses_an_unwritable_folder_before_the_first_action():
    Path("file").touch()
    with Academy() as academy:
        agent = academy.add(Diarist(recorder=DemoRecorder(folder="file")))
        with pytest.raises(TiltyardError, match="cannot record in file"):
            academy.step()
    assert "act 0" not in agent.diary
