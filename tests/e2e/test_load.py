"""Jobs that are many, large, or faster at the source than at the sink."""

import os

import apache_beam as beam


def test_eight_jobs_run_at_once_and_keep_their_results_apart(client, notes, gate):
    def start(count):
        def numbers(_):
            gate.hold(notes.write(count))
            return [(n % 2, n) for n in range(count)]

        def build(p):
            groups = p | beam.Impulse() | beam.FlatMap(numbers) | beam.GroupByKey()
            sums = groups | beam.MapTuple(lambda key, values: (key, sum(values)))
            return sums | beam.Map(notes.beside(str(count)).write)

        return client.submit(build)

    counts = range(1000, 1008)
    jobs = [start(count) for count in counts]
    notes.await_count(len(jobs))
    gate.open()
    assert [job.wait() for job in jobs] == ["DONE"] * len(jobs)
    assert len({job.id for job in jobs}) == len(jobs)
    for count in counts:
        expected = [(key, sum(range(key, count, 2))) for key in (0, 1)]
        assert sorted(notes.beside(str(count)).read()) == expected


def test_one_element_of_a_hundred_megabytes_is_grouped(client):
    def build(p):
        blob = p | beam.Impulse() | beam.Map(lambda _: ("k", b"x" * 100_000_000))
        return blob | beam.GroupByKey() | beam.FlatMapTuple(lambda _, v: map(len, v))

    assert client.outputs(build) == [100_000_000]


def test_a_pipeline_may_exceed_the_default_size_of_a_grpc_message(client):
    blobs = [os.urandom(1_000_000) for _ in range(5)]
    sizes = client.outputs(lambda p: p | beam.Create(blobs) | beam.Map(len))
    assert sizes == [1_000_000] * 5


def test_a_large_group_can_be_read_twice(client):
    def build(p):
        def values(_):
            return (("k", b"x" * 10_000) for _ in range(10_000))

        def read_twice(_, blobs):
            return sum(map(len, blobs)), sum(1 for _ in blobs)

        pairs = p | beam.Impulse() | beam.FlatMap(values)
        return pairs | beam.GroupByKey() | beam.MapTuple(read_twice)

    assert client.outputs(build) == [(100_000_000, 10_000)]
