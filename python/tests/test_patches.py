"""A job is right though the script has patched a library."""

import string
from unittest import mock

import apache_beam as beam
import pytest

from fresnel_runner.workers.modules.patches import patched
from pipelines import Record, pipeline, recorded, until


def shout(text):
    return text.upper()


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("string.capwords", {"new": shout}),
        ("string.capwords", {}),
        ("string.capwords", {"autospec": True}),
        ("string.Template.substitute", {"new": staticmethod(shout)}),
    ],
)
def test_each_kind_of_patch_is_found(name, how):
    assert not patched()
    with mock.patch(name, **how):
        assert patched() == {name}


def test_a_job_with_a_patched_library_stays_in_this_process(tmp_path, caplog):
    warned = tmp_path / "warned"

    def capitalize(text):
        until(warned.exists)
        return string.capwords(text)

    with mock.patch("string.capwords", shout):
        p = pipeline("--direct_num_workers=2")
        texts = p | beam.Create(["a lens"] * 20) | beam.Map(capitalize)
        _ = texts | beam.ParDo(Record(tmp_path))
        result = p.run()
        until(lambda: "string.capwords cannot be copied" in caplog.text)
        warned.touch()
        result.wait_until_finish()
    assert recorded(tmp_path) == ["A LENS"] * 20
