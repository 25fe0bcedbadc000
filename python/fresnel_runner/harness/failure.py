"""Turns a bundle's exception into a report of the element and the user's frames."""

import contextlib
import itertools
import logging
import os
import re
import reprlib
import threading
import traceback
from typing import Any

from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils.timestamp import MIN_TIMESTAMP
from apache_beam.utils.windowed_value import WindowedValue

from fresnel_runner.exceptions import frames
from fresnel_runner.exceptions.failures import Failure
from fresnel_runner.harness.closable_queue import StreamClosed
from fresnel_runner.harness.groups import Group
from fresnel_runner.internals import worker
from fresnel_runner.interruption import Interrupted
from fresnel_runner.reporting.rendering import TooSlow, render

_STEP_TAG = re.compile(r" \[while running '.*'\]", re.DOTALL)
_ELEMENT_CHARACTERS = 1000
_MESSAGE_CHARACTERS = 10_000
_MOST_VARIABLES, _VARIABLE_CHARACTERS = 30, 200
# The server has the pages of a large group only while its bundle runs.
_MOST_GROUP_VALUES, _DEEPEST_GROUP = 10_000, 3

_thread = threading.local()


def note_element(element: Any, exc_info: Any) -> None:
    """A DoFn has raised on this element."""
    _thread.failed_element = (exc_info[1], element)


def begin_instruction() -> None:
    """Marks this thread as one whose failures `report` describes."""
    _thread.failed_element = (None, None)


def _is_not_reported_here(record: logging.LogRecord) -> bool:
    return not (
        isinstance(record.msg, BaseException) and hasattr(_thread, "failed_element")
    )


# The SDK logs a DoFn's exception, with its whole traceback, before it raises it.
logging.getLogger("apache_beam.runners.common").addFilter(_is_not_reported_here)


def original_of(error: BaseException) -> BaseException:
    """The SDK raises a copy with the step in its message, maybe of another type."""
    is_copy = worker.is_tagged_with_step(error)
    return error.__context__ if is_copy and error.__context__ is not None else error


def _step_tag(error: BaseException) -> str:
    """The copy's constructor may have put its first argument anywhere."""
    for value in (*error.args, *vars(error).values()):
        if isinstance(value, str) and (tag := _STEP_TAG.search(value)):
            return tag[0]
    return ""


def is_ending(error: BaseException) -> bool:
    """Whether a bundle has raised it only because its job has ended."""
    return isinstance(error, Interrupted | StreamClosed) or worker.is_cancellation(
        error
    )


def describe(error: BaseException) -> Failure:
    original, (blamed, given) = original_of(error), _thread.failed_element
    element: tuple[Any, ...] = ()
    variables = ""
    if not is_ending(original):
        with contextlib.suppress(Exception):
            if blamed is original and given is not None:
                value = _lasting(given.value, _DEEPEST_GROUP)
                element = value, given.timestamp, next(iter(given.windows))
        with contextlib.suppress(Exception):
            variables = _variables(original) if os.isatty(2) else ""
    summary, trace = _report_parts(error)
    return Failure(summary + trace, trace, original, element, variables)


def _lasting(value: Any, depth: int) -> Any:
    """With a list in the place of each group in pages."""
    if isinstance(value, Group):
        return list(itertools.islice(value, _MOST_GROUP_VALUES))
    if depth and type(value) in (tuple, list):
        return type(value)(_lasting(each, depth - 1) for each in value)
    if depth and type(value) is dict:
        return {key: _lasting(each, depth - 1) for key, each in value.items()}
    return value


def _variables(error: BaseException) -> str:
    visited = [f for f, _ in traceback.walk_tb(frames.trimmed(error.__traceback__))]
    frame = visited[frames.failing([each.f_code.co_filename for each in visited])]
    lines = [f"Variables of {frame.f_code.co_name}:"]
    for name, value in list(frame.f_locals.items())[:_MOST_VARIABLES]:
        try:
            text = render(value)
        except TooSlow as stand_in:
            text = str(stand_in)
        lines.append(f"  {name} = {_shorten(text, _VARIABLE_CHARACTERS)}")
    return "\n".join(lines) if lines[1:] else ""


def report(error: BaseException) -> str:
    """The exception's own line, with the SDK's step tag; its element; its traceback."""
    return "".join(_report_parts(error))


def _report_parts(error: BaseException) -> tuple[str, str]:
    """What comes before the traceback, and the traceback."""
    original = original_of(error)
    summary = traceback.TracebackException.from_exception(original, compact=True)
    _keep_users_frames(summary)
    headline = _shorten(_headline(summary), _MESSAGE_CHARACTERS)
    lines = [headline + ("" if original is error else _step_tag(error))]
    blamed, element = _thread.failed_element
    begin_instruction()
    if blamed is original and element is not None:
        lines.append(f"Element: {_describe(element)}")
    elif whereabouts := _stage_input(error):
        lines.append(whereabouts)
    # The last entries repeat the headline.
    parts = list(summary.format())
    if not summary.exceptions:
        del parts[-len(list(summary.format_exception_only())) :]
    trace = ("\n" + _shorten("".join(parts), _MESSAGE_CHARACTERS)).rstrip()
    before = "\n".join(lines)
    return _encodable(before if trace else before.rstrip()), _encodable(trace)


def _encodable(text: str) -> str:
    """Text that came from `os.fsdecode` may hold surrogates, which a proto refuses."""
    return text.encode(errors="backslashreplace").decode()


def _headline(summary: traceback.TracebackException) -> str:
    return "".join(summary.format_exception_only()).strip()


def _keep_users_frames(summary: traceback.TracebackException) -> None:
    summary.stack[:] = frames.users(summary.stack, lambda frame: frame.filename)
    for other in (summary.__cause__, summary.__context__, *(summary.exceptions or ())):
        if other is not None:
            _keep_users_frames(other)


def _stage_input(error: BaseException) -> str | None:
    """What the stage was handling. The SDK samples no timer, restriction or batch."""
    by_name = {
        # Compiled functions go by their full names.
        frame.f_code.co_name.rpartition(".")[2]: frame
        for frame, _ in traceback.walk_tb(error.__traceback__)
    }
    if "process_timer" in by_name and "process_bundle" in by_name:
        timer = by_name["process_bundle"].f_locals.get("timer_data")
        return timer and f"Timer's key: {_show(timer.user_key)}"
    if "process_encoded" in by_name and not _is_of_decoding(error):
        variables = by_name["process_encoded"].f_locals
        element = variables.get("decoded_value")
        if "header" in variables and "value" in variables:
            element = variables["header"].with_value(variables["value"])
        return element and f"The stage's input: {_describe(element)}"
    return None


def _is_of_decoding(error: BaseException) -> bool:
    """The loop's variables then hold the element before."""
    return type(error) is ValueError and str(error).startswith("Error decoding input")


def _describe(element: WindowedValue) -> str:
    text = _show(element.value)
    if element.timestamp != MIN_TIMESTAMP and list(element.windows) != [GlobalWindow()]:
        windows = ", ".join(map(str, element.windows))
        return f"{text} at {element.timestamp} in {_shorten(windows, 200)}"
    return text


class _Repr(reprlib.Repr):
    def repr1(self, value: Any, level: int) -> str:
        if isinstance(value, Group):
            value = list(itertools.islice(value, self.maxlist + 1))
        return super().repr1(value, level)


def _show(value: object) -> str:
    limits = _Repr()
    limits.maxstring = limits.maxother = limits.maxlong = _ELEMENT_CHARACTERS
    limits.maxdict = limits.maxlist = limits.maxtuple = limits.maxset = 30
    try:
        return _shorten(limits.repr(value), _ELEMENT_CHARACTERS)
    except Exception:
        return object.__repr__(value)


def _shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} ... {text[-limit // 2 :]}"
