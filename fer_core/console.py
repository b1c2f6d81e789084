"""Messages and progress on standard error: a live bar in a terminal, and plain lines in a job's log."""

import math
import re
import sys
import threading
import time
from types import TracebackType
from typing import Self

import rich.console
import rich.progress

SECONDS_BETWEEN_LOG_LINES = 15
LONGEST_SILENCE_SECONDS = 120


def say(message: str = "") -> None:
    print(redact(message), file=sys.stderr, flush=True)


def redact(text: str) -> str:
    """Remove the credentials from every URI in `text`."""
    text = re.sub(r"(?<=://)[^\s/]*@|(?<=://)[^\s/:@]*:(?!\d+/)\S*@", "***@", text)
    return re.sub(r"(?i)([?&;][\w-]*(?:password|pwd|token|secret|key|signature)=)[^\s&;]+", r"\1***", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Progress:
    """Counts finished work and estimates the time left from this run's own pace."""

    def __init__(self, title: str, total: int | None, done: int = 0) -> None:
        """With no `total`, it only counts."""
        self._title, self._total, self._done, self._done_at_start = (
            title,
            math.inf if total is None else total,
            float(done),
            done,
        )
        self._note, self._shown = "", done
        self._started = self._logged = time.monotonic()
        self._bar = rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.BarColumn(bar_width=20),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=rich.console.Console(stderr=True, force_jupyter=False),
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(self._line(), total=total, completed=done)
        self._live, self._ended = sys.stderr.isatty(), threading.Event()
        self._watcher = threading.Thread(target=self._break_silences, daemon=True)

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        else:
            self._watcher.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        if self._live:
            self._bar.stop()
        else:
            self._ended.set()
            self._watcher.join()
        if kind is None and self._total:
            say(f"{self._line()} in {duration(time.monotonic() - self._started)}")

    def advance(self, amount: int = 1) -> None:
        self.update(self._done + amount)

    def update(self, done: float, note: str = "", shown: int | None = None) -> None:
        """`done` may count work in part, for the estimate, while `shown` counts only what is finished."""
        self._done, self._note, self._shown = done, note, int(done) if shown is None else shown
        self._bar.update(self._task, completed=done, description=self._line())
        if not self._live and done < self._total and time.monotonic() - self._logged > SECONDS_BETWEEN_LOG_LINES:
            self._logged = time.monotonic()
            say(self._line())

    def _break_silences(self) -> None:
        """A log has no spinner, and one fold can take an hour."""
        while not self._ended.wait(self._logged + LONGEST_SILENCE_SECONDS - time.monotonic()):
            if (now := time.monotonic()) - self._logged >= LONGEST_SILENCE_SECONDS:
                self._logged = now
                say(f"{self._count()}, {duration(now - self._started)} so far")

    def _count(self) -> str:
        return f"{self._title}: {self._shown:,}{f'/{self._total:,}' if self._total < math.inf else ''}{self._note}"

    def _line(self) -> str:
        line = self._count()
        if (
            self._done_at_start + min(2, self._total / 4) <= self._done < self._total < math.inf
        ):  # sooner, it is start-up
            pace = (time.monotonic() - self._started) / (self._done - self._done_at_start)
            line += f", about {duration(pace * (self._total - self._done))} left"
        return line
