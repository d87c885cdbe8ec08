"""What users hand in, and how their text is shown."""

import pytest

from muster.api.wire import BadInputError
from muster.reports.display import serialise, show_explanation
from muster.reports.job_lookup import pick_manifest, split_namespace
from muster.reports.models import Explanation, JobPhase, Section, Summary


def job(name):
    return f"apiVersion: batch/v1\nkind: Job\nmetadata: {{name: {name}, labels: {{day: 2026-01-02}}}}\n"


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", None, "job.yaml has no batch/v1 Job"),
        ("a: [", None, r"job.yaml:\d+: not valid YAML"),
        ("a: !!int many", None, "'many' is not a !!int"),
        ("[" * 101, None, "nested more than 100 levels"),
        ("a: &a [*a]", None, "contains itself"),
        ("apiVersion: batch/v1\nkind: Job", None, "job.yaml: metadata"),
        (f"{job('a')}---\n{job('b')}", None, r"several jobs \(a, b\)"),
        (job("a"), "b", "named b"),
    ],
)
def test_a_file_without_one_job_is_refused_with_the_cause(tmp_path, content, name, cause):
    file = tmp_path / "job.yaml"
    file.write_text(content)
    with pytest.raises(BadInputError, match=cause):
        pick_manifest(file, name)


@pytest.mark.parametrize(
    ("reference", "parts"),
    [
        ("train", (None, "train")),
        ("vision/train", ("vision", "train")),
        ("vision/jobset/train", ("vision", "jobset/train")),
        ("jobs.batch/train", (None, "jobs.batch/train")),
    ],
)
def test_a_first_part_is_a_namespace_unless_it_spells_a_kind(reference, parts):
    assert split_namespace(reference) == parts


def test_the_named_job_is_picked_and_its_dates_stay_text(tmp_path):
    file = tmp_path / "job.yaml"
    file.write_text(f"kind: ConfigMap\n---\n{job('a')}---\n{job('b')}")
    _, picked = pick_manifest(file, "b")
    assert picked["metadata"] == {"name": "b", "labels": {"day": "2026-01-02"}}


def test_markup_and_terminal_escapes_are_shown_and_not_obeyed(capsys):
    words = "[/bold] :smile: \x1b[2J\x9b\n"
    summary = Summary.model_validate(
        dict.fromkeys(Summary.model_fields)
        | dict.fromkeys(("kind", "namespace", "name", "local_queue", "reason", "message"), words)
        | {"priority": 0, "state": JobPhase.RESERVED}
    )
    section = Section(name="checks", title="Checks", lines=(words,))
    report = Explanation(time="2026-01-02T00:00:00Z", withheld=(), dry_run=False, job=summary, sections=(section,))
    show_explanation(report)
    shown = capsys.readouterr().out
    assert r"Checks  [/bold] :smile: \x1b[2J\x9b\n" in shown
    for text in (shown, serialise(report, "json"), serialise(report, "yaml")):
        assert not {"\x1b", "\x9b"} & set(text)
