"""What one input carries from round to round. Its size does not depend on outputs."""

import threading
from typing import Any, NamedTuple

from apache_beam.coders import BytesCoder, Coder, TupleCoder, VarIntCoder
from apache_beam.io.iobase import RestrictionProgress, RestrictionTracker

BEFORE_ALL_TIME = -(2**63)


class Restriction(NamedTuple):
    input_id: bytes
    """Keys the deduplication state. Equal input elements have different ids."""
    termination_state: Any
    sequence: int = 0
    """The number of the next part."""
    watermark_micros: int = BEFORE_ALL_TIME
    """The poll step's estimate."""
    latest_micros: int = BEFORE_ALL_TIME
    """The greatest timestamp that any poll has listed."""
    fingerprint: bytes = b""
    """Of the last listing, if the termination condition needs it."""


class RestrictionCoder(Coder):
    def __init__(self, termination_coder: Coder) -> None:
        numbers = [VarIntCoder()] * 3
        self._fields = TupleCoder(
            [BytesCoder(), termination_coder, *numbers, BytesCoder()]
        )

    def encode(self, value: Restriction) -> bytes:
        return bytes(self._fields.encode(tuple(value)))

    def decode(self, encoded: bytes) -> Restriction:
        return Restriction(*self._fields.decode(encoded))


class RoundTracker(RestrictionTracker):
    """Lets a round end in its own checkpoint, and refuses every other split.

    A split before the claim would throw away a poll that may not be repeatable. One
    after it would leave a primary that could only be retried by polling again. The
    runner loses nothing, since the checkpoint comes as soon as the round is over.
    """

    def __init__(self, restriction: Restriction) -> None:
        self._restriction = restriction
        self._claimed = False
        self._residual: Restriction | None = None
        self._claimant: int | None = None

    def current_restriction(self) -> Restriction:
        return self._restriction

    def try_claim(self, position: Restriction | None) -> bool:
        """Claims the round, given where the next starts; `None` after the last."""
        if self._claimed:
            return False
        self._claimed = True
        self._residual = position
        self._claimant = threading.get_ident()
        return True

    def try_split(
        self, fraction_of_remainder: float
    ) -> tuple[Restriction, Restriction] | None:
        # The runner's requests, checkpoints included, come on other threads.
        is_own = fraction_of_remainder == 0 and threading.get_ident() == self._claimant
        if not is_own or self._residual is None:
            return None
        residual, self._residual = self._residual, None
        return self._restriction, residual

    def check_done(self) -> None:
        if not self._claimed or self._residual is not None:
            raise ValueError("Watch: a round ended without its checkpoint")

    def current_progress(self) -> RestrictionProgress:
        # The SDK divides by the work that remains, so this never reaches zero.
        return RestrictionProgress(completed=0.0, remaining=1.0)

    def is_bounded(self) -> bool:
        return False
