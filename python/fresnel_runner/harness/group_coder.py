"""Decodes a group that the server sends in pages as one of our own groups."""

from typing import Any

from apache_beam.coders import coder_impl, coders
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_fn_api_pb2 as fn_api

from fresnel_runner.harness import list_functions
from fresnel_runner.harness.groups import Group, ListGroup

_URN = "fresnel:coder:paged_group:v1"
_STRICT = b"strict"

for _kind in (Group, ListGroup):
    coder_impl.FastPrimitivesCoderImpl.register_iterable_like_type(_kind)


def substitute(descriptor: fn_api.ProcessBundleDescriptor, strict: bool) -> None:
    """Puts this coder in the place of each of the SDK's for such groups."""
    for coder in descriptor.coders.values():
        if coder.spec.urn == common_urns.coders.STATE_BACKED_ITERABLE.urn:
            coder.spec.urn = _URN
            coder.spec.payload = _STRICT if strict else b""


class _GroupCoderImpl(coder_impl.IterableCoderImpl):
    def _construct_from_sequence(self, values: Any) -> Any:
        # The server sends all of a group's values with its key, or none of them.
        return values if type(values) is list else values._tail


class _GroupCoder(coders.StateBackedIterableCoder):
    def _create_impl(self) -> _GroupCoderImpl:
        return _GroupCoderImpl(self._element_coder.get_impl(), self._read_state)


@coders.Coder.register_urn(_URN, bytes)
def _create(payload: bytes, components: list[Any], context: Any) -> _GroupCoder:
    def read(token: bytes, value_coder: coder_impl.CoderImpl) -> Group:
        stock = context.iterable_state_read(token, value_coder)
        pages = stock._state_handler.group_pages(stock._state_key)
        if payload == _STRICT:
            return Group(pages, value_coder)
        list_functions.extend_to_groups()
        pages.outlast_bundle = True
        return ListGroup(pages, value_coder)

    return _GroupCoder(components[0], read)
