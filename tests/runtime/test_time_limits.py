"""Tests of `TimeLimit`: CPU time, nesting, threads and every kind of loop."""

import multiprocessing
import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gdlab_runtime.exceptions import TimeLimitError
from gdlab_runtime.execution import timeout
from gdlab_runtime.execution.harness import capture_output, try_call
from gdlab_runtime.execution.timeout import TimeLimit


def loop_forever():
    while True:
        pass


def test_time_limit_does_not_count_sleep_as_cpu_time():
    with TimeLimit(0.1):
        for _ in range(50):
            time.sleep(0.01)


def test_time_limit_stops_a_sleeping_loop_at_the_wall_clock_limit():
    with pytest.raises(TimeLimitError), TimeLimit(0.01):
        while True:
            time.sleep(0.01)


def test_time_limit_excludes_imports(tmp_path, monkeypatch):
    module_source = (
        "import time\nstart = time.process_time()\nwhile time.process_time() < start + 0.4: pass"
    )
    (tmp_path / "slow_to_load.py").write_text(module_source)
    monkeypatch.syspath_prepend(tmp_path)
    with TimeLimit(0.1):
        __import__("slow_to_load")
    del sys.modules["slow_to_load"]


@pytest.mark.parametrize("repeat", range(10))
def test_inner_try_call_propagates_the_outer_timeout(repeat):
    inner_results = []

    def run_nested_calls():
        while True:
            inner_results.append(try_call(lambda: sum(range(1000)), 10))

    assert try_call(run_nested_calls, 0.03).kind == "timeout"
    assert set(inner_results) == {499500}
    time.sleep(0.05)  # An interrupt still pending after the timeout would be raised here.


def test_outer_try_call_continues_after_an_inner_timeout():
    assert try_call(lambda: try_call(loop_forever, 0.03).kind, 10) == "timeout"


def test_time_limit_raises_even_if_the_interrupt_is_caught():
    def catch_interrupt():
        try:
            loop_forever()
        except BaseException:
            return "done"

    assert try_call(catch_interrupt, 0.03).kind == "timeout"


INFINITE_LOOPS = {
    "while True": "while True: pass",
    "while condition": "x = 1\nwhile x: x += 1",
    "continue": "for i in count():\n    if i >= 0: continue\n    print()",
    "false condition": "for i in count():\n    if i < 0: print()",
    "bare except": "x = 1\nwhile x:\n    try:\n        x = 1\n    except:\n        pass",
    "one-line try": "while True:\n    try: len('a')\n    except: pass",
    "one-line try in condition": "x = 1\nwhile x:\n    try: len('a')\n    except: pass",
    "outer except": "while True:\n    try: loop_forever()\n    except BaseException: continue",
    "suppress": "while True:\n    with suppress(BaseException): loop_forever()",
    "raising body": "while True:\n    try:\n        1 / 0\n    except Exception:\n        pass",
    "comprehension": "[0 for i in count() if i < 0]",
    "generator expression": "sum(0 for i in count())",
    "map": "sum(map(lambda i: 0, count()))",
    "recursion": "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(200)",
    "library loop": "heapq.nsmallest(2, count())",
    "except in library": "while True:\n    try: heapq.nsmallest(2, count())\n    except: pass",
}


@pytest.mark.parametrize("name", INFINITE_LOOPS)
def test_time_limit_stops_an_infinite_loop_in_its_own_frame(name):
    namespace = {"TimeLimit": TimeLimit, "loop_forever": loop_forever}
    imports = "import heapq\nfrom contextlib import suppress\nfrom itertools import count"
    body = textwrap.indent(INFINITE_LOOPS[name], " " * 8)
    exec(f"{imports}\ndef run_loop():\n    with TimeLimit(0.02):\n{body}", namespace)
    with pytest.raises(TimeLimitError):
        namespace["run_loop"]()


def test_nested_timeouts_under_cpu_load_leave_no_pending_exception(monkeypatch):
    def run_inner_calls():
        while True:
            try_call(loop_forever, 0.0005)

    monkeypatch.setattr(timeout, "_POLL_INTERVAL_SECONDS", 0.0001)
    command = [sys.executable, "-c", "for _ in range(10**9): pass"]
    load = [subprocess.Popen(command) for _ in range(min(4, os.process_cpu_count()))]
    try:
        for _ in range(2000):
            assert try_call(run_inner_calls, 0.001).kind == "timeout"
            assert sum(number for number in range(1000)) == 499500
    finally:
        for process in load:
            process.kill()
            process.wait()


def test_time_limit_neither_charges_nor_interrupts_another_thread():
    finished = []

    def use_cpu():
        while time.thread_time() < 0.3:
            pass
        finished.append(True)

    thread = threading.Thread(target=use_cpu)
    with TimeLimit(0.2):
        thread.start()
        while thread.is_alive():
            thread.join(0.01)
    assert try_call(loop_forever, 0.01).kind == "timeout" and finished == [True]


def test_time_limit_applies_in_each_of_several_threads():
    with ThreadPoolExecutor(4) as pool:
        failures = list(pool.map(try_call, [loop_forever] * 8, [0.01, 0.05] * 4))
    assert [failure.kind for failure in failures] == ["timeout"] * 8


def test_time_limit_lets_library_context_managers_exit():
    def loop_with_capture():
        with capture_output():
            loop_forever()

    stdout = sys.stdout
    assert try_call(loop_with_capture, 0.01).kind == "timeout" and sys.stdout is stdout


def test_time_limit_restarts_while_progress_changes():
    iteration_count, deadline = 0, time.thread_time() + 0.2
    with TimeLimit(0.05, get_progress=lambda: iteration_count):
        while time.thread_time() < deadline:
            iteration_count += 1
    with pytest.raises(TimeLimitError), TimeLimit(0.05, get_progress=lambda: iteration_count):
        loop_forever()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_time_limit_does_not_apply_in_a_forked_process():
    def use_cpu():
        while time.thread_time() < 0.3:
            pass

    process = multiprocessing.get_context("fork").Process(target=use_cpu)
    with TimeLimit(0.1):
        process.start()
    process.join()
    assert process.exitcode == 0
