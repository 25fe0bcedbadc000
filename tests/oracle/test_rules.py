"""The rules by which seeds become jobs, and outcomes become verdicts."""

import pytest

from oracle.batch import FAMILIES, Batch, batches
from oracle.runners import together_or_alone
from oracle.verdict import Outcome, Verdict, comparison, verdict


def outcome(*lines, error=None):
    return Outcome("fixed(10)", "01:a=3", list(lines), error)


def test_a_seed_has_the_same_script_and_family_alone_as_among_others():
    assert list(batches(range(279, 283), FAMILIES)) == [
        Batch("sides", 27, [279, 280]),
        Batch("panes", 28, [281, 282]),
    ]
    assert list(batches(range(280, 281), FAMILIES)) == [Batch("sides", 27, [280])]


def test_another_family_keeps_the_seed_of_the_script():
    assert list(batches(range(280, 281), ["chain"])) == [Batch("chain", 27, [280])]


@pytest.mark.parametrize(
    ("expected", "again", "got", "found"),
    [
        (outcome("x"), outcome("x"), outcome("x"), Verdict.AGREE),
        (outcome("x"), outcome("x"), outcome("x", "x"), Verdict.DIFFER),
        (outcome(), outcome(), outcome(error="hung"), Verdict.DIFFER),
        (outcome("x"), outcome("y"), outcome("x"), Verdict.SKIPPED),
        (outcome(error="no"), outcome(error="no"), outcome(), Verdict.SKIPPED),
    ],
)
def test_only_a_steady_reference_gives_a_verdict(expected, again, got, found):
    assert verdict(expected, again, got) is found


def test_a_comparison_counts_repeated_lines():
    assert list(comparison(outcome("x", "y"), outcome("y", "y"))) == [
        "script: 01:a=3",
        "expected x",
        "both     y",
        "got      y",
    ]


def test_a_scenario_that_fails_its_job_does_not_fail_the_others():
    def run(batch):
        error = "failed" if 2 in batch.seeds else None
        return [outcome(error=error) for _ in batch.seeds]

    outcomes = together_or_alone(Batch("panes", 0, [1, 2, 3]), run)
    assert [each.error for each in outcomes] == [None, "failed", None]
