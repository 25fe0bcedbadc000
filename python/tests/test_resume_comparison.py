"""A resume compares files, sources and code with those of the failed run."""

import functools
import re

import apache_beam as beam
import pytest

from edited_scripts import Script
from fresnel_runner import JobError
from fresnel_runner.resuming import renames
from pipelines import Record, pipeline, recorded


def listed(p, file):
    return p | beam.Create([file]) | beam.io.ReadAllFromText()


def as_rows(p, file):
    rows = p | beam.io.ReadFromCsv(file, dtype=str, splittable=True)
    return rows | "Field" >> beam.Map(lambda row: row.n)


def total_of(read, file, parse, *flags):
    with pipeline(*flags) as p:
        total = (
            read(p, str(file)) | "Parse" >> beam.Map(parse) | beam.CombineGlobally(sum)
        )
        _ = total | beam.ParDo(Record(file.parent))


def leniently(text):
    return int(text) if text.isdigit() else 0


@pytest.fixture
def numbers(tmp_path):
    (tmp_path / "in.csv").write_text("n\n1\nx\n3\n")
    return tmp_path / "in.csv"


@pytest.mark.parametrize("read", [listed, as_rows])
def test_files_that_a_create_names_are_compared_too(read, numbers, caplog):
    with pytest.raises(ValueError, match="invalid literal"):
        total_of(read, numbers, int)
    numbers.write_text("n\n1\n200\n3\n")
    with pytest.raises(JobError, match=r"in\.csv' has changed since"):
        total_of(read, numbers, leniently, "--fresnel_resume")
    numbers.write_text("n\n1\nx\n3\n")
    total_of(read, numbers, leniently, "--fresnel_resume")
    assert recorded(numbers.parent) == [4]
    assert not re.search("is kept as it is|New, |Removed, ", caplog.text)


def test_files_that_the_job_finds_are_said_not_to_be_compared(numbers, caplog):
    def read(p, file):
        return p | beam.Impulse() | beam.Map(lambda _: file) | beam.io.ReadAllFromText()

    with pytest.raises(ValueError, match="invalid literal"):
        total_of(read, numbers, int)
    total_of(read, numbers, leniently, "--fresnel_resume")
    assert "'ReadAllFromText' (partly done): its files could not be" in caplog.text


def from_text(p, file, **arguments):
    return p | beam.io.ReadFromText(file, **arguments)


def test_a_file_that_is_mended_while_the_job_is_stopped_counts_as_changed(numbers):
    def mend_and_fail(_):
        numbers.write_text("0\n1\n200\n3\n")
        raise ValueError("mended")

    with pytest.raises(ValueError, match="mended"):
        total_of(from_text, numbers, mend_and_fail)
    with pytest.raises(JobError, match=r"in\.csv' has changed since"):
        total_of(from_text, numbers, int, "--fresnel_resume")


def test_a_source_that_has_begun_cannot_take_new_arguments_or_files(numbers):
    with pytest.raises(ValueError, match="invalid literal"):
        total_of(from_text, numbers, int)
    skipping = functools.partial(from_text, skip_header_lines=1)
    with pytest.raises(JobError, match="source of step 'ReadFromText' has changed"):
        total_of(skipping, numbers, leniently, "--fresnel_resume")
    other = numbers.rename(numbers.with_name("other.csv"))
    with pytest.raises(JobError, match="may be another pipeline"):
        total_of(from_text, other, leniently, "--fresnel_resume")


def test_an_edited_script_keeps_its_lambdas_and_keys_and_names_what_changed(tmp_path):
    helpers = Script(
        tmp_path / "helpers.py", "FACTOR = 1\ndef scale(n):\n  return n * FACTOR\n"
    )
    script = Script(
        tmp_path / "job.py",
        """
        import typing
        import apache_beam as beam
        from apache_beam.options.pipeline_options import PipelineOptions
        from fresnel_runner import FresnelRunner
        import helpers

        # Room.
        class Key(typing.NamedTuple):
            name: str

        def keyed(n):
            return Key("all"), n

        with beam.Pipeline(FresnelRunner(), PipelineOptions()) as p:
            first = (
                p | beam.Create([1, 2])
                | "Scale" >> beam.Map(lambda n: helpers.scale(n))
                | beam.Map(lambda n: keyed(n))
            )
            second = (
                first | beam.CombinePerKey(lambda ns: sum(ns))
                | beam.Map(lambda pair: pair[1])
                | beam.Reshuffle()
                | beam.Map(lambda n: keyed(n // 0))
            )
            both = (first, second) | beam.Flatten() | beam.GroupByKey()
            both | beam.MapTuple(lambda key, ns: print(key, sorted(ns)))
        """,
    )
    script.run(status=1)
    script.edit("# Room.", "class Other(typing.NamedTuple):\n    number: int")
    script.edit("n // 0", "n * 10")
    helpers.edit("FACTOR = 1", "FACTOR = 2")
    done = script.run("--fresnel_resume")
    assert done.stdout == "Key(name='all') [1, 2, 30]\n"
    assert re.findall(r"'(.*)' \((.*)\): its code", done.stderr) == [
        ("Scale", "finished")
    ]


def test_of_a_scripts_pipelines_only_the_one_that_failed_is_resumed(tmp_path):
    script = Script(
        tmp_path / "days.py",
        """
        import apache_beam as beam
        from apache_beam.options.pipeline_options import PipelineOptions
        from fresnel_runner import FresnelRunner

        for day in (1, 2, 3):
            with beam.Pipeline(FresnelRunner(), PipelineOptions()) as p:
                days = p | beam.Create([day])
                days |= "Read" >> beam.Map(lambda d: print("read", d) or d)
                days |= beam.CombineGlobally(max)
                days | "Show" >> beam.Map(lambda d: print(d + 0 // (d - 2)))
        """,
    )
    assert script.run(status=1).stdout.split() == ["read", "1", "1", "read", "2"]
    script.edit(" + 0 // (d - 2)", "")
    done = script.run("--fresnel_resume")
    assert done.stdout.splitlines() == ["read 1", "1", "2", "read 3", "3"]
    assert "pipeline 1, and it runs from its start" in done.stderr

    script.edit("print(d)", "print(d // (d - 2))")
    script.run(status=1)
    script.edit("(1, 2, 3)", "(1, 3)")
    assert "may be another pipeline" in script.run("--fresnel_resume", status=1).stderr


def test_every_kind_of_change_is_named_until_the_job_is_done(tmp_path):
    helpers = Script(tmp_path / "helpers.py", "def scale(n):\n  return n * 1\n")
    script = Script(
        tmp_path / "job.py",
        """
        import re
        import apache_beam as beam
        from apache_beam.options.pipeline_options import PipelineOptions
        from fresnel_runner import FresnelRunner

        DIGIT = re.compile("[0-9]")

        def scaled(n):
            from helpers import scale
            return scale(n)

        with beam.Pipeline(FresnelRunner(), PipelineOptions()) as p:
            raw = p | beam.Create([1, -5])
            clean = raw | "Clean" >> beam.Filter(lambda n: n > 0)
            (
                (
                    clean | "Pattern" >> beam.Map(lambda n: len(DIGIT.findall(str(n)))),
                    clean | "Import" >> beam.Map(scaled),
                    raw | "Moved" >> beam.Map(abs),
                )
                | beam.Flatten()
                | beam.CombineGlobally(sum)
                | "First" >> beam.Map(lambda n: n // 0)
                | beam.Reshuffle()
                | "Second" >> beam.Map(lambda n: n % 0)
            )
        """,
    )
    script.run(status=1)
    helpers.edit("* 1", "* 2")
    for old, new in (
        ("[0-9]", "[0-8]"),
        ('raw | "Moved"', 'clean | "Moved"'),
        ("// 0", ""),
    ):
        script.edit(old, new)
    first = script.run("--fresnel_resume", "--fresnel_no_splitting", status=1).stderr
    script.edit("% 0", "")
    for said in first, script.run("--fresnel_resume", "--fresnel_no_splitting").stderr:
        assert sorted(re.findall(r"'(.*)' \(finished\): (.*)", said)) == [
            ("Import", "its code or its arguments have changed"),
            ("Moved", "its input now comes from 'Clean'"),
            ("Pattern", "its code or its arguments have changed"),
        ]
        assert "Options that have changed since: 'fresnel_no_splitting'" in said


def named(*steps):
    """Each is a kind of step, a line and a digest."""
    return {f"{kind}(<lambda at a.py:{line}>)": code for kind, line, code in steps}


@pytest.mark.parametrize(
    ("new", "lines"),
    [
        ([("Map", 1, "a"), ("Map", 2, "mended")], []),
        ([("Map", 2, "a"), ("Map", 3, "mended")], ["2", "3"]),
        ([("Map", 1, "a"), ("Map", 2, "added"), ("Map", 3, "b")], ["1", "3"]),
        ([("Map", 1, "a"), ("Filter", 2, "added"), ("Map", 3, "mended")], ["1", "3"]),
        ([("Map", 1, "b")], [None, "1"]),
        ([("Map", 1, "a"), ("Map", 2, "either"), ("Map", 3, "or")], ["1", None]),
    ],
)
def test_a_lambda_is_followed_unless_it_could_be_another(new, lines):
    mapping = renames.of_lambdas(named(("Map", 1, "a"), ("Map", 2, "b")), named(*new))
    found = (re.search(r":(\d+)>\)$", name) for name in mapping.values())
    assert [match and match[1] for match in found] == lines
