"""The stateful DoFn under what other runners may do: reorder, retry and move keys."""

import copy
import math
import random

import pytest

import watch_sources
from fresnel_runner.watch import deduplicate, hash_set, wire
from fresnel_runner.watch.deduplicate import SiftAndHold, SiftInOrder
from fresnel_runner.watch.hash_set import HashSet, HashSetCache, hash_of
from fresnel_runner.watch.wire import Mode, Part, Policy

POLICIES = {
    math.inf: Policy(Mode.EXACT),
    None: Policy(Mode.STRICT_CURSOR),
    3: Policy(Mode.LENIENT_CURSOR, 3),
}


class Bag:
    def __init__(self):
        self.items = []
        self.reads = 0

    def read(self):
        self.reads += 1
        return list(self.items)

    def add(self, item):
        self.items.append(item)

    def clear(self):
        self.items = []


class Cell(Bag):
    def read(self):
        return self.items[0] if self.items else None

    def write(self, item):
        self.items = [item]


def new_state():
    return {"progress": Cell(), "waiting": Bag(), "hashes": Bag()}


def parts_of(rounds):
    pieces = []
    for listing in rounds:
        values = [value.encode() for value, _ in listing]
        *more, final = wire.bodies([t for _, t in listing], values, None) or [b""]
        pieces += [*((wire.MORE, body) for body in more), (0, final)]
    pieces[-1] = wire.LAST, pieces[-1][1]
    return [Part(flags, n, 0, b"", body) for n, (flags, body) in enumerate(pieces)]


def sift(policy, part, state):
    return [
        (value.decode(), time)
        for _, encoded in SiftInOrder(policy).process((b"id", part.encode()), **state)
        for time, value in Part.decode(encoded).values()
    ]


@pytest.mark.parametrize("lateness", POLICIES)
def test_order_and_retries_change_nothing(lateness, monkeypatch):
    monkeypatch.setattr(wire, "PART_BYTES", 200)
    for seed in range(100):
        rng, rounds = random.Random(seed), watch_sources.rounds_of(seed)
        parts, state, emitted = parts_of(rounds), new_state(), []
        rng.shuffle(parts)
        for part in parts:
            if rng.random() < 0.3:
                uncommitted = copy.deepcopy(state)
                sift(POLICIES[lateness], part, uncommitted)
            emitted += sift(POLICIES[lateness], part, state)
        assert emitted == watch_sources.expected(rounds, lateness), seed
        assert not any(cell.items for cell in state.values()), seed


@pytest.mark.parametrize("lateness", POLICIES)
def test_the_hold_follows_the_rounds_in_their_own_order(lateness, monkeypatch):
    monkeypatch.setattr(wire, "PART_BYTES", 200)
    monkeypatch.setattr(deduplicate, "hold_at", Cell.write)
    dofn = SiftAndHold(POLICIES[lateness])
    for seed in range(100):
        rounds = watch_sources.rounds_of(seed)
        parts = [
            part._replace(
                flags=part.flags | wire.NEEDS_HOLD,
                watermark_micros=100 if part.sequence else -100,
            )
            for part in parts_of(rounds)
        ]
        waiting = random.Random(seed).sample(parts, len(parts))
        state = {**new_state(), "watermark": Cell(), "hold": Cell()}
        while waiting:
            list(dofn.process((b"id", waiting.pop().encode()), **state))
            sifted = parts[: min(part.sequence for part in waiting)] if waiting else []
            ended = rounds[: sum(not part.flags & wire.MORE for part in sifted)]
            wanted = watch_sources.watermark(-100, ended, {}, lateness)
            assert state["hold"].read() == (wanted if sifted else None), seed
        assert not any(cell.items for cell in state.values()), seed


@pytest.mark.parametrize(("budget", "reads"), [(1 << 20, 0), (0, 49)])
def test_hashes_are_read_back_only_when_not_cached(budget, reads, monkeypatch):
    monkeypatch.setattr(hash_set, "CACHE", HashSetCache(budget))
    rounds = [[(str(n), 0), (str(n + 1), 0)] for n in range(50)]
    state = new_state()
    emitted = [sift(Policy(Mode.EXACT), part, state) for part in parts_of(rounds)]
    assert sum(map(len, emitted)) == 51
    assert state["hashes"].reads == reads


def test_a_cursor_keeps_only_the_hashes_within_its_lateness():
    state = new_state()
    for part in parts_of([[(str(n), n)] for n in range(50)])[:-1]:
        sift(POLICIES[3], part, state)
    assert sum(map(len, state["hashes"].items)) == 4 * (hash_set.HASH_BYTES + 8)


def test_hashes_that_differ_only_around_zero_bytes_are_distinct():
    hashes = [bytes(16), bytes(15) + b"\1", b"\1" + bytes(15), b"\0\1" + bytes(14)]
    positions, block = HashSet().add(hashes)
    assert positions == [0, 1, 2, 3]
    assert HashSet([block]).add([*hashes, hash_of(b"")])[0] == [4]
