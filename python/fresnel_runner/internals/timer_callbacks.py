"""Tells the server which steps' callbacks can change a timer.

The server may fire many timers of a key in one bundle, and Python's worker would fire
even one that an earlier callback has cleared. A marked step gets them one at a time.
"""

import inspect
from typing import Any

from apache_beam import DoFn
from apache_beam.internal import pickler
from apache_beam.portability import common_urns, python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.transforms import userstate

_CALLBACKS_TAKE_TIMERS = "fresnel:callbacks_take_timers"


def mark(pipeline: beam_runner_api_pb2.Pipeline) -> None:
    for transform in pipeline.components.transforms.values():
        if transform.spec.urn != common_urns.primitives.PAR_DO.urn:
            continue
        pardo = beam_runner_api_pb2.ParDoPayload.FromString(transform.spec.payload)
        is_pythons = pardo.do_fn.urn == python_urns.PICKLED_DOFN_INFO
        if is_pythons and pardo.timer_family_specs and _take_timers(pardo.do_fn):
            transform.annotations[_CALLBACKS_TAKE_TIMERS] = b""


def _take_timers(do_fn: Any) -> bool:
    try:
        fn = pickler.loads(do_fn.payload)[0]
        names = [s._attached_callback.__name__ for s in userstate.get_dofn_specs(fn)[1]]
        return any(
            isinstance(parameter.default, DoFn.TimerParam)
            for name in names
            for parameter in inspect.signature(getattr(fn, name)).parameters.values()
        )
    except Exception:
        return True  # It may load only in its worker, and this answer is always safe.
