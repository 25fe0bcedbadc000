"""A side input that changes reaches its readers, and a job has its own experiments."""

import apache_beam as beam
import pytest
from apache_beam.ml.inference import base as inference
from apache_beam.options.value_provider import RuntimeValueProvider
from apache_beam.pvalue import AsIter, AsSingleton
from apache_beam.runners.worker.bundle_processor import StateBackedSideInputMap
from apache_beam.testing.test_stream import TestStream as Script
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.transforms import combiners, trigger, window

from pipelines import Record, pipeline, recorded, spread, until

EACH = beam.WindowInto(
    window.GlobalWindows(),
    trigger.Repeatedly(trigger.AfterCount(1)),
    trigger.AccumulationMode.DISCARDING,
)


def main_and_setting(p):
    """The numbers 1 to 3, each of which comes after a setting of the same value."""
    script = Script()
    for n in (1, 2, 3):
        for tag, at in (("side", 10 * n), ("main", 10 * n + 2)):
            script.add_elements([window.TimestampedValue((tag, n), at)])
            script.advance_watermark_to(at + 1)
    events = p | script.advance_watermark_to_infinity()
    main, side = (
        events | tag >> beam.FlatMapTuple(lambda t, n, tag=tag: [n] * (t == tag))
        for tag in ("main", "side")
    )
    return main, side | EACH | combiners.Latest.Globally().without_defaults()


def keyed(combine):
    return beam.WithKeys(0) | EACH | combine | beam.Values()


READERS = {
    "argument": lambda side: beam.Map(lambda _, setting: setting, side),
    "keyword": lambda side: beam.Map(lambda _, setting: setting, setting=side),
    "combine_per_key": lambda side: keyed(
        beam.CombinePerKey(lambda _, setting: setting, side)
    ),
    "combine_values": lambda side: keyed(
        beam.GroupByKey() | beam.CombineValues(lambda _, setting: setting, side)
    ),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_refreshed_setting_in_the_global_window_reaches_its_reader(reader, tmp_path):
    with pipeline("--streaming", "--allow_unsafe_triggers") as p:
        main, setting = main_and_setting(p)
        _ = main | READERS[reader](AsSingleton(setting)) | beam.ParDo(Record(tmp_path))
    assert sorted(recorded(tmp_path)) == [1, 2, 3]


class Handler(inference.ModelHandler):
    path = "0"

    def load_model(self):
        return {self.path}

    def update_model_path(self, model_path=None):
        self.path = model_path or self.path

    def run_inference(self, batch, model, inference_args=None):
        return [(n, *model) for n in batch]

    def batch_elements_kwargs(self):
        return {"max_batch_size": 1}


def test_run_inference_takes_up_each_new_model(tmp_path):
    with pipeline("--streaming") as p:
        main, setting = main_and_setting(p)
        models = setting | beam.Map(lambda n: inference.ModelMetadata(str(n), "model"))
        run = inference.RunInference(Handler(), model_metadata_pcoll=models)
        _ = main | run | beam.ParDo(Record(tmp_path))
    assert sorted(recorded(tmp_path)) == [[1, "1"], [2, "2"], [3, "3"]]


def test_a_bounded_side_input_is_not_looked_up_for_each_element(monkeypatch, tmp_path):
    lookups, look_up = [], StateBackedSideInputMap.__getitem__

    def count(side, target):
        lookups.append(look_up(side, target))
        return lookups[-1]

    monkeypatch.setattr(StateBackedSideInputMap, "__getitem__", count)
    with pipeline("--streaming", "--direct_num_workers=1") as p:
        main, setting = main_and_setting(p)
        fixed = p | beam.Create(["fixed"])
        _ = (
            main
            | beam.FlatMap(lambda _, setting: [setting] * 100, AsSingleton(setting))
            | beam.Map(lambda n, _: n, AsSingleton(fixed))
            | beam.ParDo(Record(tmp_path))
        )
    assert sorted(recorded(tmp_path)) == [1] * 100 + [2] * 100 + [3] * 100
    assert 1 <= lookups.count("fixed") <= 3


def test_a_side_input_can_be_read_under_a_timeout():
    with pipeline() as p:
        side = AsIter(p | "Side" >> beam.Create([1, 2]))
        add = beam.Map(lambda n, others: n + sum(others), side)
        good, _ = p | beam.Create([4]) | add.with_exception_handling(timeout=60)
        assert_that(good, equal_to([7]))


def experiments(_=None):
    return sorted(RuntimeValueProvider.experiments & {"red", "green", "blue"})


def test_every_worker_has_the_jobs_experiments(tmp_path):
    class Look(beam.DoFn):
        def setup(self):
            self.at_setup = experiments()

        def process(self, _):
            yield (*self.at_setup, *experiments())

    with pipeline("--experiments=red", "--direct_num_workers=2") as p:
        seen = spread(p, tmp_path) | beam.ParDo(Look()) | beam.Distinct()
        assert_that(seen, equal_to([("red", "red")]))


def test_jobs_and_runners_in_one_process_keep_their_own_experiments(tmp_path):
    def look(_, colour):
        (tmp_path / colour).touch()
        until((tmp_path / "go").exists)
        return experiments()

    results = []
    for colour in ("red", "green"):
        p = pipeline(f"--experiments={colour}", "--direct_num_workers=1")
        assert_that(p | beam.Impulse() | beam.Map(look, colour), equal_to([[colour]]))
        results.append(p.run())
        until((tmp_path / colour).exists)
    assert RuntimeValueProvider.experiments == set()
    RuntimeValueProvider.set_runtime_options({"experiments": ["blue"]})
    try:
        (tmp_path / "go").touch()
        assert [result.wait_until_finish() for result in results] == ["DONE"] * 2
        assert RuntimeValueProvider.experiments == {"blue"}
    finally:
        RuntimeValueProvider.set_runtime_options({})
