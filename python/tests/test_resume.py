"""Mended code goes on from a failure, in this process and in a script's next run."""

import collections
import os
import re
import shlex
import sys
import time
from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.dataframe import convert
from apache_beam.dataframe import io as frames
from apache_beam.io import fileio
from apache_beam.io.textio import _TextSink
from apache_beam.metrics import Metrics, MetricsFilter
from apache_beam.transforms import userstate

from edited_scripts import Script, command
from fresnel_runner import JobError
from harness import ROOT
from harness.server import Server, binary
from pipelines import Record, pipeline, recorded, spread, until

LINES = [f"{n % 50},{n}" for n in range(5000)]
STEPS = ["Parse", "Rates", "Sum", "Number", "Convert", "Write", "Finalize"]


def cuts():
    return {path.name for path in Path(os.environ["XDG_DATA_HOME"]).glob("*/cuts/job*")}


class Faults:
    """Notes which steps run. The one that a file names fails on its last elements."""

    def __init__(self, folder):
        self.folder = folder

    def at(self, step, is_last=True):
        (self.folder / f"{step}.ran").touch()
        if is_last and (self.folder / f"{step}.broken").exists():
            raise ValueError(f"{step} is broken")

    def take_steps(self):
        paths = list(self.folder.glob("*.ran"))
        for path in paths:
            path.unlink()
        return {path.stem for path in paths}


class Number(beam.DoFn):
    """Counts in state, so that an element which comes twice or never shows."""

    SEEN = userstate.CombiningValueStateSpec("seen", sum)

    def process(self, pair, faults, seen=beam.DoFn.StateParam(SEEN)):
        seen.add(1)
        Metrics.counter("test", "numbered").inc()
        faults.at("Number", pair[1][0] == 49)
        yield "count", (pair[0], seen.read())
        yield pair[1]


class Sink(_TextSink):
    def write_record(self, file, line):
        self.faults.at("Write", line.startswith("49 "))
        super().write_record(file, line)

    def finalize_write(self, *arguments):
        self.faults.at("Finalize")
        return super().finalize_write(*arguments)


def run_orders(folder, *flags):
    faults = Faults(folder)

    def parse(line):
        key, value = map(int, line.split(","))
        if value % 500 == 499:
            faults.at("Parse", value == 4999)
        return key, value

    def rate(value):
        faults.at("Rates")
        return value

    def total(key, values):
        faults.at("Sum", key == 49)
        return key % 7, (key, sum(values))

    def in_cents(pair, rate):
        faults.at("Convert", pair[0] == 49)
        return f"{pair[0]} {pair[1] * rate}"

    sink = Sink(str(folder / "out" / "part"))
    sink.faults = faults
    with pipeline(*flags) as p:
        rates = p | beam.Create([2]) | "Rates" >> beam.Map(rate)
        _ = (
            p
            | beam.io.ReadFromText(str(folder / "in-*.txt"))
            | "Parse" >> beam.Map(parse)
            | beam.GroupByKey()
            | "Sum" >> beam.MapTuple(total).with_output_types(tuple[int, tuple])
            | "Number" >> beam.ParDo(Number(), faults)
            | "Convert" >> beam.Map(in_cents, beam.pvalue.AsSingleton(rates))
            | "Write" >> beam.io.Write(sink)
        )
    (counter,) = p.result.metrics().query(MetricsFilter().with_name("numbered"))[
        "counters"
    ]
    parts = (folder / "out").glob("part*")
    lines = [line for part in parts for line in part.read_text().splitlines()]
    return collections.Counter(lines), counter.committed


def expected_orders():
    sums = [f"{key} {2 * sum(range(key, 5000, 50))}" for key in range(50)]
    counts = [f"count {(key % 7, key // 7 + 1) * 2}" for key in range(50)]
    return collections.Counter(sums + counts), 50


@pytest.fixture
def orders(tmp_path):
    for index in range(5):
        lines = LINES[index * 1000 :][:1000]
        (tmp_path / f"in-{index}.txt").write_text("\n".join(lines))
    return tmp_path


def fail_at(step, folder, *flags):
    (folder / f"{step}.broken").touch()
    with pytest.raises(JobError, match=f"{step} is broken") as caught:
        run_orders(folder, *flags)
    (folder / f"{step}.broken").unlink()
    Faults(folder).take_steps()
    return caught.value


@pytest.mark.parametrize("step", STEPS)
def test_a_failure_at_any_step_goes_on_to_the_clean_result(orders, step, caplog):
    error = fail_at(step, orders)
    assert str(error).splitlines()[-2:] == [
        f"To go on once it is mended, add --fresnel_resume={error.job_id}",
        f"To see its pages, run: fresnel open {error.job_id}",
    ]
    assert run_orders(orders, "--fresnel_resume") == expected_orders()
    finished = {"Parse", "Rates"} if STEPS.index(step) > 3 else set()
    finished |= {"Parse"} if STEPS.index(step) > 1 else set()
    finished |= set(STEPS[:-1]) if step == "Finalize" else set()
    ran = Faults(orders).take_steps()
    assert step in ran
    assert not ran & finished
    assert "Input that was read is not read again." in caplog.text
    assert "is kept as it is" not in caplog.text


@pytest.mark.parametrize(
    "flags", [[], ["--fresnel_strict=3"], ["--checkpointing_interval=20"]]
)
def test_each_failure_goes_on_from_the_one_before(orders, flags):
    flags = ["--direct_num_workers=1", *flags]
    first = fail_at("Parse", orders, *flags)
    for step in ("Number", "Write"):
        last = fail_at(step, orders, "--fresnel_resume", *flags)
    with pytest.raises(JobError, match="no cut of a failed job"):
        run_orders(orders, f"--fresnel_resume={first.job_id}", *flags)
    resume = f"--experiments=fresnel_resume={last.job_id}"
    assert run_orders(orders, resume, *flags) == expected_orders()
    with pytest.raises(JobError, match="nothing to resume"):
        run_orders(orders, "--fresnel_resume", *flags)


def test_without_an_id_only_the_latest_run_is_resumed(orders, caplog):
    error = fail_at("Sum", orders)
    before = cuts()
    with pipeline() as p:
        _ = p | beam.Impulse()
    assert cuts() <= before
    with pytest.raises(
        JobError, match=r"the latest run of this script .* did not fail"
    ):
        run_orders(orders, "--fresnel_resume")
    flags = (f"--fresnel_resume={error.job_id}", "--fresnel_no_lifting")
    assert run_orders(orders, *flags) == expected_orders()
    assert "Options that have changed since: 'fresnel_no_lifting'" in caplog.text


def test_an_input_that_is_half_read_must_be_as_it_was(orders, caplog):
    fail_at("Parse", orders)
    file = orders / "in-4.txt"
    text = file.read_text()
    file.write_text(f"{text}\n0,0")
    with pytest.raises(JobError, match=r"in-4\.txt' has changed since"):
        run_orders(orders, "--fresnel_resume")
    file.write_text(text)
    fail_at("Sum", orders, "--fresnel_resume")
    file.write_text("no longer read")
    assert run_orders(orders, "--fresnel_resume") == expected_orders()
    assert re.search(r"'ReadFromText' \(finished\): its input .*in-4", caplog.text)


def test_a_job_with_no_cut_says_so(orders):
    before = cuts()
    assert "fresnel_resume" not in str(fail_at("Sum", orders, "--fresnel_no_cut"))
    assert cuts() <= before


def test_it_needs_a_state_folder(orders):
    with Server(binary(), flags=["--state_dir="]) as server:
        endpoint = f"--job_endpoint={server.endpoint}"
        assert "fresnel_resume" not in str(fail_at("Sum", orders, endpoint))
        with pytest.raises(JobError, match="needs a state folder"):
            run_orders(orders, endpoint, "--fresnel_resume")


def same(element):
    return element


def test_files_that_wait_to_be_named_are_kept(tmp_path, caplog):
    broken = tmp_path / "broken"

    def name(*arguments):
        if broken.exists():
            raise ValueError("no name")
        return fileio.default_file_naming("part")(*arguments)

    def run(*flags):
        with pipeline(*flags) as p:
            write = fileio.WriteToFiles(str(tmp_path / "out"), file_naming=name)
            _ = p | beam.Create(LINES[:20]) | write

    broken.touch()
    with pytest.raises(JobError, match="no name"):
        run()
    broken.unlink()
    (tmp_path / "out").rename(tmp_path / "aside")
    with pytest.raises(JobError, match="is gone and would be missing"):
        run("--fresnel_resume")
    (tmp_path / "aside").rename(tmp_path / "out")
    run("--fresnel_resume")
    written = "".join(part.read_text() for part in tmp_path.glob("out/part*"))
    assert sorted(written.split()) == sorted(LINES[:20])
    assert "is kept as it is" not in caplog.text


def test_a_job_whose_worker_died_goes_on(tmp_path):
    here, victim = os.getpid(), tmp_path / "victim"

    def die_once(number):
        if os.getpid() != here and not victim.exists():
            victim.touch()
            os._exit(3)
        return number

    def run(*flags):
        with pipeline("--direct_num_workers=2", *flags) as p:
            numbers = spread(p, tmp_path, processes=3) | beam.Map(die_once)
            _ = numbers | beam.combiners.ToList() | beam.ParDo(Record(tmp_path))

    with pytest.raises(JobError, match="exited with status 3"):
        run()
    run("--fresnel_resume")
    assert list(map(sorted, recorded(tmp_path))) == [list(range(2000))]


def test_a_bundle_that_reads_a_file_can_be_made_to_commit(tmp_path):
    """A drain asks for that at once, and a job that keeps cuts after a minute."""
    file, begun, ended = (tmp_path / name for name in ("in", "begun", "ended"))
    file.write_text("x\n" * (1 << 16))

    class Dawdle(beam.DoFn):
        def process(self, line):
            if not ended.exists():
                begun.touch()
                time.sleep(0.01)
            yield line

        def finish_bundle(self):
            ended.touch()

    p = pipeline("--direct_num_workers=1", "--fresnel_no_splitting")
    lines = p | beam.io.ReadFromText(str(file)) | beam.ParDo(Dawdle())
    _ = lines | beam.combiners.Count.Globally() | beam.ParDo(Record(tmp_path))
    result = p.run()
    until(begun.exists)
    result.drain()
    assert result.wait_until_finish() == "DRAINED"
    assert recorded(tmp_path) == [1 << 16]


def test_a_change_that_an_update_refuses_leaves_the_cut(tmp_path, caplog):
    def run(label, last, *flags, first=None):
        with pipeline(*flags) as p:
            pairs = p | beam.Create([("a", 0)]) | "Old" >> beam.Map(same)
            pairs = pairs | "New" >> beam.Map(first) if first else pairs
            sums = pairs | label >> beam.CombinePerKey(sum)
            _ = sums | "Last" >> beam.MapTuple(last) | beam.ParDo(Record(tmp_path))

    with pytest.raises(ZeroDivisionError):
        run("Sum", lambda _, n: 1 / n)
    with pytest.raises(JobError, match=r"cannot go on .* the failed job"):
        run("Total", lambda _, n: n, "--fresnel_resume")
    mapping = '--transform_name_mapping={"Sum": "Total"}'
    run("Total", lambda _, n: n, "--fresnel_resume", mapping, first=same)
    assert recorded(tmp_path) == [0]
    assert "New, and not run on the work that is done: 'New'" in caplog.text


def test_a_data_frame_that_groups_is_refused_with_the_reason(tmp_path):
    numbers = tmp_path / "in.csv"
    numbers.write_text("n\n1\nx\n3\n")

    def run(*flags):
        with pipeline(*flags) as p:
            counts = (p | frames.read_csv(str(numbers))).groupby("n").size()
            _ = convert.to_pcollection(counts) | beam.Map(lambda n: n // 0)

    with pytest.raises(ZeroDivisionError):
        run()
    with pytest.raises(JobError, match="groups of a DataFrame"):
        run("--fresnel_resume")


def test_the_example_walks_the_whole_loop(tmp_path):
    script = Script(
        tmp_path / "debug_loop.py", (ROOT / "examples/debug_loop.py").read_text()
    )
    header = script.path.read_text().partition("\nimport ")[0]
    programs = {
        "python": [sys.executable],
        "fresnel": [os.environ["FRESNEL"], "--web_port=0"],
    }
    lines = (
        shlex.split(line, comments=True) for line in re.findall("(?m)^    (.*)", header)
    )
    fail, head, stop, resume = ([*programs[first], *rest] for first, *rest in lines)
    assert "Element: ('Jam', 4)" in command(fail, tmp_path, status=1).stderr
    assert "('Jam', 4)" in command(head, tmp_path).stdout
    assert "(Pdb) 'Jam'" in command(stop, tmp_path, 1, "p item\nc\n").stdout
    script.edit("* PRICES[item]", "* PRICES[item.lower()]")
    assert "Looking up" not in command(resume, tmp_path).stdout
    bill = (tmp_path / "bill.txt").read_text().splitlines()
    assert sorted(bill) == ["Jam: 16", "rye: 5", "tea: 15"]
