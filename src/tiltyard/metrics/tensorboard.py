"""TensorBoard event files.

Events are built here because tensorboardX's own writer turns the spaces of a tag into
underscores, and the tags must be those of ML-Agents for runs of both to share a chart.
"""

import logging
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from tiltyard.core.steps import Aggregation
from tiltyard.metrics.stats import Period

log = logging.getLogger(__name__)


class TensorBoardWriter:
    """Writes one behavior's event files. If a write fails, it warns and the run goes on."""

    def __init__(self, folder: Path, launch: str, first_step: int, settings: str) -> None:
        self._folder, self._launch, self._failing = folder, launch, False
        self._writer: Any = None
        # Makes TensorBoard forget what a run logged between its last checkpoint and a crash.
        self._write(first_step + 1, session_log=SessionLog(status=SessionLog.START))
        as_code = "".join(f"\t{line}\n" for line in settings.splitlines())
        self._write(first_step, summary=summary.text("Hyperparameters", as_code))

    def write(self, step: int, period: Period) -> None:
        values = [Summary.Value(tag=tag, simple_value=t.value) for tag, t in period.items()]
        for tag, tally in period.items():
            samples = np.array(tally.values if tally.aggregation is Aggregation.HISTOGRAM else ())
            if (finite := samples[np.isfinite(samples)]).size:
                histogram = summary.make_histogram(finite, np.linspace(*_ends(finite), 31))
                values.append(Summary.Value(tag=f"{tag}_hist", histo=histogram))
        self._write(step, summary=Summary(value=values))

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with suppress(OSError):
                writer.close()

    def _write(self, step: int, **content: object) -> None:
        try:
            if not self._writer:
                self._folder.mkdir(parents=True, exist_ok=True)
                prefix = str(self._folder.absolute() / "events")
                self._writer = EventsWriter(prefix, f".{self._launch}.{step}")
            self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
            self._writer.flush()
            self._failing = False
        except OSError as error:
            if not self._failing:
                log.warning("Cannot write statistics to %s: %s.", self._folder, error.strerror)
            self._failing = True
            self.close()  # the file may end in half a record, which hides all after it


def write_curves(path: Path, curves: Mapping[str, Mapping[int, float]]) -> None:
    """An event file with these values, by tag and step, and nothing else."""
    path.parent.mkdir(exist_ok=True)
    with closing(RecordWriter(str(path.absolute()))) as writer:
        for tag, curve in curves.items():
            for step, value in curve.items():
                values = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
                writer.write(Event(step=step, summary=values).SerializeToString())


def _ends(samples: np.typing.NDArray[np.float64]) -> tuple[float, float]:
    """A range with some width even if all samples are equal, or differ only by rounding."""
    margin = 1e-6 * max(np.abs(samples).max(), 1)
    return samples.min() - margin, samples.max() + margin
