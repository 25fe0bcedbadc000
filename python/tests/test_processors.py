"""A stage's bundles share a processor where that is quicker than making another."""

import threading

import apache_beam as beam
from apache_beam.pvalue import AsMultiMap

from fresnel_runner.harness import processors
from pipelines import pipeline


class Noting(beam.DoFn):
    def setup(self):
        calls.append("setup")

    def start_bundle(self):
        calls.append("start_bundle")

    def process(self, key, table):
        yield table[key]


class Meeting(Noting):
    def setup(self):
        super().setup()
        if len(calls) > 1:
            second_is_set_up.set()

    def process(self, key, table):
        assert second_is_set_up.wait(60)


calls = []
second_is_set_up = threading.Event()


def calls_of(fn):
    """The server spreads a stage that looks up keys over several bundles at once."""
    calls.clear()
    with pipeline("--direct_num_workers=1") as p:
        table = p | "Table" >> beam.Create([(0, 0)])
        keys = p | "Keys" >> beam.Create([0] * 40)
        _ = keys | beam.ParDo(fn, AsMultiMap(table))
    return calls


def test_bundles_that_end_in_time_share_one_do_fn(monkeypatch):
    monkeypatch.setattr(processors, "_SPARE_WAIT_SECONDS", 60)
    made = calls_of(Noting())
    assert made.count("start_bundle") > 1
    assert made.count("setup") == 1


def test_a_bundle_that_waits_does_not_hold_up_the_next():
    assert calls_of(Meeting()).count("setup") > 1
