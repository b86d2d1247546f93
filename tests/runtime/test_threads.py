"""JupyterLab may run an explorer in a second thread, while a cell runs a check or a solver."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from gdlab_runtime import context
from gdlab_runtime.api.my_work import load_answer, track_loaded_answers
from gdlab_runtime.execution.harness import capture_output


@pytest.fixture
def call_in_widget_thread():
    with ThreadPoolExecutor(1) as thread:
        yield lambda *call: thread.submit(*call).result()


def test_capture_output_restores_streams_after_overlapping_captures(
    call_in_widget_thread, capsys, monkeypatch
):
    for name in "stdout", "stderr":
        monkeypatch.setattr(sys, name, getattr(sys, name))
    widget_block = capture_output()
    with capture_output() as captured:
        call_in_widget_thread(widget_block.__enter__)
        print("captured")
    call_in_widget_thread(widget_block.__exit__, None, None, None)
    print("shown")
    print("warned", file=sys.stderr)
    assert captured.text == "captured\n"
    assert capsys.readouterr() == ("shown\n", "warned\n")


def test_capture_output_exposes_the_real_stream_to_other_threads(
    call_in_widget_thread, monkeypatch
):
    """The kernel calls `sys.stdout.set_parent`, if defined, to route output to the new cell."""
    monkeypatch.setattr(sys.stdout, "set_parent", print, raising=False)
    widget_block = capture_output()
    call_in_widget_thread(widget_block.__enter__)
    actual = getattr(sys.stdout, "set_parent", None)
    call_in_widget_thread(widget_block.__exit__, None, None, None)
    assert actual is print


def test_track_loaded_answers_is_thread_local(call_in_widget_thread):
    widget_block = track_loaded_answers()
    with track_loaded_answers() as cell_answers:
        widget_answers = call_in_widget_thread(widget_block.__enter__)
        call_in_widget_thread(load_answer, "adam")
        load_answer("gd")
    call_in_widget_thread(load_answer, "sgd")
    call_in_widget_thread(widget_block.__exit__, None, None, None)
    assert (list(cell_answers), list(widget_answers)) == (["gd"], ["adam", "sgd"])


def test_use_context_affects_only_the_calling_thread(call_in_widget_thread):
    default_context, widget_context = (
        context.get_context(),
        context.RuntimeContext(recorded_entries=[]),
    )
    widget_block = context.use_context(widget_context)
    with context.use_context(context.RuntimeContext(recorded_entries=[])) as cell_context:
        call_in_widget_thread(widget_block.__enter__)
        assert context.get_context() is cell_context
    assert call_in_widget_thread(context.get_context) is widget_context
    assert context.get_context() is default_context
    call_in_widget_thread(widget_block.__exit__, None, None, None)
