"""The transform that Fresnel runs natively, and the stateful DoFn for other runners."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.coders import BytesCoder, NullableCoder, TupleCoder, VarIntCoder
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import (
    BagStateSpec,
    ReadModifyWriteStateSpec,
    TimerSpec,
    on_timer,
)
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import Timestamp

from fresnel_runner.watch import metrics
from fresnel_runner.watch.seen_records import SeenRecords
from fresnel_runner.watch.watermark import InputWatermark, hold_at
from fresnel_runner.watch.wire import LAST, MORE, NEEDS_HOLD, Part, Policy

URN = "fresnel:transform:watch_deduplicate:v1"

KeyedPart = tuple[bytes, bytes]


class Deduplicate(beam.PTransform):
    """Removes from each part the records that its input has already emitted, and holds
    the watermark where those that remain put it."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._policy = policy

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        # Set outright: the native stage needs kv(bytes, bytes) on both sides, even
        # where the pipeline's options turn type inference off.
        keyed_part = beam.typehints.KV[bytes, bytes]
        parts.element_type = keyed_part
        survivors = parts | "Portable" >> beam.ParDo(SiftAndHold(self._policy))
        survivors.element_type = keyed_part
        return survivors

    def to_runner_api_parameter(self, context: Any) -> tuple[str, bytes]:
        return URN, self._policy.encode()


beam.PTransform.register_urn(
    URN, bytes, lambda _proto, payload, _context: Deduplicate(Policy.decode(payload))
)


class SiftInOrder(beam.DoFn):
    """Sifts an input's parts by their numbers, whatever order they come in.

    A part that waits needs no hold of its own: the one that it waits for is stamped no
    later. Stored pipelines name this class, so it must not gain state or timers.
    """

    # The next part's number, how many wait, and then the values of `SeenRecords`.
    PROGRESS = ReadModifyWriteStateSpec(
        "progress", TupleCoder([*[VarIntCoder()] * 5, BytesCoder()])
    )
    WAITING = BagStateSpec("waiting", BytesCoder())
    HASHES = BagStateSpec("hashes", BytesCoder())

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def process(
        self,
        keyed: KeyedPart,
        progress: Any = beam.DoFn.StateParam(PROGRESS),
        waiting: Any = beam.DoFn.StateParam(WAITING),
        hashes: Any = beam.DoFn.StateParam(HASHES),
    ) -> Iterator[KeyedPart]:
        input_id, encoded = keyed
        expected, waiting_count, *saved = progress.read() or (0, 0)
        seen = SeenRecords(self._policy, hashes, *saved)
        arrived = Part.decode(encoded)
        if arrived.sequence != expected:
            waiting.add(encoded)
            _save(progress, expected, waiting_count + 1, seen)
            return

        parts = {expected: arrived}
        if waiting_count:
            parts |= {part.sequence: part for part in map(Part.decode, waiting.read())}
            waiting.clear()
        has_ended = False
        while part := parts.pop(expected, None):
            expected += 1
            has_ended = bool(part.flags & LAST)
            yield input_id, part._replace(body=_new_records(part, seen)).encode()

        for part in parts.values():
            waiting.add(part.encode())
        if has_ended:
            seen.forget()
            progress.clear()
        else:
            _save(progress, expected, len(parts), seen)
        metrics.STATE_BYTES.set(seen.size_bytes)


class SiftAndHold(SiftInOrder):
    """Also keeps each input's watermark, and holds the step's output there."""

    WATERMARK = ReadModifyWriteStateSpec(
        "watermark", TupleCoder([VarIntCoder(), NullableCoder(VarIntCoder())])
    )
    HOLD = TimerSpec("hold", TimeDomain.WATERMARK)

    def process(
        self,
        keyed: KeyedPart,
        progress: Any = beam.DoFn.StateParam(SiftInOrder.PROGRESS),
        waiting: Any = beam.DoFn.StateParam(SiftInOrder.WAITING),
        hashes: Any = beam.DoFn.StateParam(SiftInOrder.HASHES),
        watermark: Any = beam.DoFn.StateParam(WATERMARK),
        hold: Any = beam.DoFn.TimerParam(HOLD),
    ) -> Iterator[Any]:
        for input_id, encoded in super().process(keyed, progress, waiting, hashes):
            part = Part.decode(encoded)
            if part.flags & NEEDS_HOLD:
                part = part._replace(watermark_micros=_advance(part, watermark, hold))
            if part.body:
                # So stamped, it holds event time until its outputs have been unpacked.
                stamp = Timestamp(micros=part.watermark_micros)
                yield GlobalWindows.windowed_value((input_id, part.encode()), stamp)

    @on_timer(HOLD)
    def release(self) -> None:
        """Fires only after a drain, which ends an input without a last part."""


def _advance(survivors: Part, watermark: Any, hold: Any) -> int:
    """Moves the input's watermark, and gives where it was when the round began."""
    stored = watermark.read()
    before = InputWatermark(*stored or (survivors.watermark_micros,))
    if survivors.flags & LAST:
        watermark.clear()
        hold.clear()
    elif (after := before.after(survivors)) != stored:
        watermark.write(tuple(after))
        hold_at(hold, after.micros)
    return before.micros


def _new_records(part: Part, seen: SeenRecords) -> bytes:
    records = list(part.records())
    new = seen.survivors(records, ends_round=not part.flags & MORE)
    metrics.NEW_OUTPUTS.inc(len(new))
    metrics.DUPLICATES.inc(len(records) - len(new))
    return b"".join([record.encoded for record in new])


def _save(progress: Any, expected: int, waiting_count: int, seen: SeenRecords) -> None:
    values = seen.cursor, seen.greatest, seen.size_bytes, seen.version
    progress.write((expected, waiting_count, *values))
