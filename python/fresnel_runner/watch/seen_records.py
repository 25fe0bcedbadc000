"""The three rules for which records are new, as the portable expansion applies them.

Each takes an input's parts in order, and must agree with the runner's native stage.
"""

import struct
import uuid
from dataclasses import dataclass

from apache_beam.transforms.userstate import BagRuntimeState

from fresnel_runner.watch import hash_set
from fresnel_runner.watch.hash_set import HASH_BYTES, HashSet, hash_of
from fresnel_runner.watch.restriction import BEFORE_ALL_TIME
from fresnel_runner.watch.wire import Mode, Policy, Record

_TIMED_HASH = struct.Struct(f">{HASH_BYTES}sq")
_CURSOR_BYTES = 8


@dataclass
class SeenRecords:
    """One input's state: the bag of its hashes, and a few values kept beside it."""

    policy: Policy
    hashes: BagRuntimeState
    cursor: int = BEFORE_ALL_TIME
    """The greatest timestamp emitted before this round."""
    greatest: int = BEFORE_ALL_TIME
    """The same, with this round's parts so far."""
    size_bytes: int = 0
    version: bytes = b""
    """Names the contents of the bag in exact mode; empty while the bag is."""

    def survivors(self, records: list[Record], ends_round: bool) -> list[Record]:
        if self.policy.mode is Mode.EXACT:
            return self._exact(records)
        if self.policy.mode is Mode.STRICT_CURSOR:
            return self._strict(records, ends_round)
        return self._lenient(records, ends_round)

    def forget(self) -> None:
        hash_set.CACHE.take(self.version)
        self.hashes.clear()
        self.size_bytes = 0

    def _exact(self, records: list[Record]) -> list[Record]:
        if not records:
            return []
        seen = hash_set.CACHE.take(self.version)
        if seen is None:
            seen = HashSet(self.hashes.read() if self.version else ())
        positions, block = seen.add(hash_of(record.identity) for record in records)
        if block:
            self.hashes.add(block)
            self.version = uuid.uuid4().bytes
        self.size_bytes = seen.size_bytes
        hash_set.CACHE.put(self.version, seen)
        return [records[position] for position in positions]

    def _strict(self, records: list[Record], ends_round: bool) -> list[Record]:
        new = [record for record in records if record.micros > self.cursor]
        self._move_cursor(new, ends_round)
        self.size_bytes = _CURSOR_BYTES
        return new

    def _lenient(self, records: list[Record], ends_round: bool) -> list[Record]:
        seen = dict(_TIMED_HASH.iter_unpack(b"".join(self.hashes.read())))
        floor = self.cursor - self.policy.lateness_micros
        new = []
        for record in records:
            if record.micros >= floor and (key := hash_of(record.identity)) not in seen:
                seen[key] = record.micros
                new.append(record)
        cursor_before = self.cursor
        self._move_cursor(new, ends_round)
        if new or self.cursor != cursor_before:
            floor = self.cursor - self.policy.lateness_micros
            kept = b"".join(
                _TIMED_HASH.pack(key, micros)
                for key, micros in seen.items()
                if micros >= floor
            )
            self.hashes.clear()
            self.hashes.add(kept)
            self.size_bytes = _CURSOR_BYTES + len(kept)
        return new

    def _move_cursor(self, new: list[Record], ends_round: bool) -> None:
        self.greatest = max([self.greatest, *(record.micros for record in new)])
        if ends_round:
            self.cursor = self.greatest
