"""Lets the compiled parts of `json` and `heapq`, which want a real list, take a group.

For anything else they work as before. They are wrapped when a group is first paged.
"""

import functools
import heapq
import json.encoder
from collections.abc import Callable
from typing import Any

from fresnel_runner.harness.groups import ListGroup


@functools.cache
def extend_to_groups() -> None:
    encoders = vars(json.encoder)
    if encoders.get("c_make_encoder"):
        encoders["c_make_encoder"] = _encoding_groups(encoders["c_make_encoder"])
    for name in ("heapify", "heappop", "heappush", "heappushpop", "heapreplace"):
        setattr(heapq, name, _loading_groups(getattr(heapq, name)))


def _encoding_groups(make_encoder: Callable[..., Any]) -> Callable[..., Any]:
    def make(markers: object, default: Callable[[Any], Any], *others: object) -> Any:
        def convert(value: Any) -> Any:
            return list(iter(value)) if type(value) is ListGroup else default(value)

        return make_encoder(markers, convert, *others)

    return make


def _loading_groups(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(heap: Any, /, *others: object) -> Any:
        return function(heap.as_list() if type(heap) is ListGroup else heap, *others)

    # Pickles name it by this, so that another process finds its own.
    wrapper.__module__ = heapq.__name__
    return wrapper
