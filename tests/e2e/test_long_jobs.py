"""Jobs that go on: until a cancel, and with late data."""

import apache_beam as beam
from apache_beam.testing import test_stream


def test_late_elements_are_counted_under_their_step(client):
    def build(p):
        stream = test_stream.TestStream().advance_watermark_to(100)
        late = [beam.window.TimestampedValue(("k", n), n) for n in (1, 2, 100)]
        events = p | stream.add_elements(late).advance_watermark_to_infinity()
        windowed = events | beam.WindowInto(beam.window.FixedWindows(10))
        return windowed | "Group" >> beam.GroupByKey()

    job = client.submit(build, "--streaming")
    assert job.wait() == "DONE"
    (dropped,) = job.metrics("counters", "dropped_late_elements")
    assert (dropped.key.step, dropped.committed) == ("Group", 2)
