"""Measures the time and the peak memory of several implementations of one task, and checks that their results agree."""

import statistics
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil

MEMORY_SAMPLE_SECONDS = 0.25


@dataclass
class Benchmark:
    """One timed function, with its measurements so far."""

    name: str
    function: Callable[[], Any]
    get_jvm_pid: Callable[[], int] | None = None
    """The memory of this JVM and its children counts too, as does that of the subprocesses that `function` starts."""
    setup: Callable[[], object] = lambda: None
    """It is called before each run, and is not timed."""
    durations: list[float] = field(default_factory=list)
    peak_total_bytes: int = 0
    peak_subprocess_bytes: int = 0
    """For tallyvec, the subprocess is the job's driver."""
    result: Any = None

    @property
    def median_seconds(self) -> float:
        return statistics.median(self.durations)

    def run(self) -> None:
        """Call `function` once, and record its result, its duration and the peak resident memory."""
        self.setup()
        process = psutil.Process()
        stop_event = threading.Event()
        baseline = (set(process.children(recursive=True)), process.memory_info().rss)
        sampler = threading.Thread(target=self._sample_memory, args=(stop_event, *baseline))
        sampler.start()
        start_time = time.perf_counter()
        try:
            self.result = self.function()
            self.durations.append(time.perf_counter() - start_time)
        finally:
            stop_event.set()
            sampler.join()

    def _sample_memory(
        self, stop_event: threading.Event, earlier_children: set[psutil.Process], baseline_bytes: int
    ) -> None:
        process = psutil.Process()
        while not stop_event.wait(MEMORY_SAMPLE_SECONDS):
            with suppress(psutil.Error):
                jvm_processes = set()
                if self.get_jvm_pid:
                    jvm = psutil.Process(self.get_jvm_pid())
                    jvm_processes = {jvm, *jvm.children(recursive=True)}
                subprocess_bytes = _sum_resident_bytes(set(process.children()) - earlier_children - jvm_processes)
                in_process_bytes = max(process.memory_info().rss - baseline_bytes, 0)
                total_bytes = subprocess_bytes + in_process_bytes + _sum_resident_bytes(jvm_processes)
                self.peak_subprocess_bytes = max(self.peak_subprocess_bytes, subprocess_bytes)
                self.peak_total_bytes = max(self.peak_total_bytes, total_bytes)


def compare_benchmarks(round_count: int, title: str, *benchmarks: Benchmark) -> None:
    """Run `benchmarks` in turn, `round_count` times. Print each median time, and its ratio to the first benchmark's."""
    for _ in range(round_count):
        for benchmark in benchmarks:
            benchmark.run()
    print(f"\n{title}")
    for benchmark in benchmarks:
        timing = f"{benchmark.median_seconds:6.1f} s  {benchmark.median_seconds / benchmarks[0].median_seconds:5.2f}x"
        memory = f"{benchmark.peak_total_bytes / 1e9:4.1f} GB {benchmark.peak_subprocess_bytes / 1e9:5.2f} GB"
        durations = " ".join(f"{seconds:.1f}" for seconds in benchmark.durations)
        print(f"  {benchmark.name:<46} {timing}  {memory}  ({durations})", flush=True)


def assert_close(description: str, actual: Any, expected: Any, tolerance: float) -> None:
    """Print the largest relative error of `actual` against `expected`, and assert that it is within `tolerance`."""
    relative_error = np.abs(np.asarray(actual) / expected - 1).max()
    print(f"  {description} agree within {relative_error:.0e}")
    assert relative_error <= tolerance


def _sum_resident_bytes(processes: set[psutil.Process]) -> int:
    return sum(process.memory_info().rss for process in processes)
