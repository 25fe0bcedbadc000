"""The splittable DoFn: one poll a round, an estimate, and the end of an input.

It sends on everything that a poll lists, and never learns which outputs were new. So
its estimate is the furthest that the watermark can have come, and deduplication holds
the watermark back from there.
"""

import uuid
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.coders import Coder
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import Duration, Timestamp

from fresnel_runner.watch import metrics, wire
from fresnel_runner.watch.listing import Listing, ListingEncoder
from fresnel_runner.watch.poll_result import PollResult
from fresnel_runner.watch.restriction import (
    BEFORE_ALL_TIME,
    Restriction,
    RestrictionCoder,
    RoundTracker,
)
from fresnel_runner.watch.termination import TerminationCondition, heeds_new_outputs
from fresnel_runner.watch.times import END_OF_TIME_MICROS, event_micros


class PollRounds(beam.DoFn, beam.RestrictionProvider):
    # A pipeline that a checkpoint has stored without this may have no step that holds.
    _may_run_ahead = False

    def __init__(
        self,
        *,
        poll_fn: Callable[[Any], PollResult[Any]],
        interval_micros: int,
        termination: TerminationCondition,
        mode: wire.Mode,
        input_coder: Coder,
        encoder: ListingEncoder,
        clock: Callable[[], float],
    ) -> None:
        self._poll_fn = poll_fn
        self._interval = Duration(micros=interval_micros)
        self._termination = termination
        self._heeds_new_outputs = heeds_new_outputs(termination)
        self._mode = mode
        self._input_coder = input_coder
        self._encoder = encoder
        self._clock = clock
        self._may_run_ahead = True

    def initial_restriction(self, element: Any) -> Restriction:
        state = self._termination.for_new_input(Timestamp.of(self._clock()), element)
        return Restriction(uuid.uuid4().bytes, state)

    def create_tracker(self, restriction: Restriction) -> RoundTracker:
        return RoundTracker(restriction)

    def restriction_coder(self) -> Coder:
        return RestrictionCoder(self._termination.state_coder())

    def restriction_size(self, element: Any, restriction: Restriction) -> int:
        return 1

    def truncate(self, element: Any, restriction: Restriction) -> None:
        """A drain makes no further poll."""
        return None

    @beam.DoFn.unbounded_per_element()
    def process(
        self,
        element: Any,
        timestamp: Timestamp = beam.DoFn.TimestampParam,
        tracker: Any = beam.DoFn.RestrictionParam(),
        estimator: Any = beam.DoFn.WatermarkEstimatorParam(
            ManualWatermarkEstimator.default_provider()
        ),
    ) -> Iterator[tuple[bytes, bytes]]:
        before: Restriction = tracker.current_restriction()
        watermark = max(before.watermark_micros, timestamp.micros)
        result = self._poll(element)
        next_poll = Timestamp.now() + self._interval
        now = Timestamp.of(self._clock())
        metrics.ROUNDS.inc()

        listing = self._encoder.encode(element, result)
        promised = None
        if result.watermark is not None:
            [promised] = event_micros([Timestamp.of(result.watermark)])
            # Deduplication gets it in 64 bits, and needs nothing beyond these.
            promised = max(BEFORE_ALL_TIME, min(promised, END_OF_TIME_MICROS))
        after = self._advance(before, watermark, listing, promised, now)
        is_last = self._has_ended(after, now)
        bodies = wire.bodies(listing.micros, listing.values, listing.identities)
        if not bodies and (is_last or promised is not None):
            bodies = [b""]
        after = after._replace(sequence=before.sequence + len(bodies))
        if not tracker.try_claim(None if is_last else after):
            return

        # Stamped with the estimate, a part is never late itself.
        stamp = Timestamp(micros=watermark)
        encoded_input = self._input_coder.encode(element)
        final_flags = wire.LAST if is_last else 0
        for sequence, body in enumerate(bodies, before.sequence):
            flags = wire.MORE if sequence + 1 < after.sequence else final_flags
            flags |= wire.NEEDS_HOLD
            part = wire.Part(flags, sequence, watermark, encoded_input, body, promised)
            yield GlobalWindows.windowed_value((before.input_id, part.encode()), stamp)
        if not is_last:
            estimator.set_watermark(Timestamp(micros=after.watermark_micros))
            tracker.defer_remainder(next_poll)

    def _poll(self, element: Any) -> PollResult[Any]:
        result = self._poll_fn(element)
        # By attributes, so that Beam's PollResult is accepted.
        if not (hasattr(result, "outputs") and hasattr(result, "watermark")):
            raise TypeError(
                f"Watch: polling {element!r:.200} gave {result!r:.200}; return "
                "PollResult.incomplete(outputs) or PollResult.complete(outputs)"
            )
        return result

    def _advance(
        self,
        before: Restriction,
        watermark: int,
        listing: Listing,
        promised: int | None,
        now: Timestamp,
    ) -> Restriction:
        latest = before.latest_micros
        beyond = [micros for micros in listing.micros if micros > latest]
        proposed = min(beyond, default=watermark) if promised is None else promised
        if promised is None and proposed < END_OF_TIME_MICROS and self._may_run_ahead:
            # Any output listed may be the only new one.
            greatest = max(listing.micros, default=watermark)
            proposed = min(greatest, END_OF_TIME_MICROS - 1)

        state, fingerprint = before.termination_state, before.fingerprint
        if self._mode is wire.Mode.STRICT_CURSOR:
            may_be_new = bool(beyond)
        else:
            if self._heeds_new_outputs and listing.values:
                fingerprint = listing.fingerprint()
            may_be_new = fingerprint != before.fingerprint
        if may_be_new:
            state = self._termination.on_seen_new_output(now, state)
        return before._replace(
            termination_state=self._termination.on_poll_complete(state),
            watermark_micros=max(watermark, proposed),
            latest_micros=max(beyond, default=latest),
            fingerprint=fingerprint,
        )

    def _has_ended(self, after: Restriction, now: Timestamp) -> bool:
        if after.watermark_micros >= END_OF_TIME_MICROS:
            return True
        has_cursor = self._mode is not wire.Mode.EXACT
        if has_cursor and after.latest_micros >= END_OF_TIME_MICROS:
            return True
        return self._termination.can_stop_polling(now, after.termination_state)
