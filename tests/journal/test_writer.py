"""The journal stays within its size, and no trouble with it reaches admission."""

import errno
import os
import shutil
import stat

import pytest

from muster.api.wire import BadInputError
from muster.journal import writer
from muster.journal.entries import HistoryEntry
from muster.journal.history import history
from muster.journal.replay import replay
from muster.journal.segments import JournalLimits
from tests.journal.recorded import end, record
from tests.scheduler.builders import gang, key, nodes, queue
from tests.scheduler.world import World


def run_one(world, name):
    assert world.submit(gang(name)).running == [name]
    world.finish(name).scheduler.writer.write()


def test_old_segments_go_and_the_rest_still_replays(tmp_path):
    (tmp_path / "notes.txt").write_text("not the journal's")
    world = record(World(nodes(1), queue()), JournalLimits(tmp_path, segment=4096, total=20_000))
    for number in range(60):
        run_one(world, f"job-{number}")
        assert sum(path.stat().st_size for path in tmp_path.glob("*.jsonl")) <= 20_000
    end(world)

    report, paths = replay(tmp_path), sorted(tmp_path.glob("*.jsonl"))
    assert (report.same, report.operator_starts) == (True, 0)
    assert report.segments >= 2
    assert report.decisions["Admit"] >= 3
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}
    assert (tmp_path / "notes.txt").exists()


def _disk_fills(folder, patch):
    def refuse(self, more):
        self._file.write(self._buffer[:7])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    patch.setattr("muster.journal.segments.SegmentWriter._make_room", refuse)


def _folder_becomes_a_file(folder, patch):
    shutil.rmtree(folder)
    folder.touch()


def _disk_hangs(folder, patch):
    patch.setattr(writer, "MOST_UNWRITTEN", 3)


@pytest.mark.parametrize("trouble", [_disk_fills, _folder_becomes_a_file, _disk_hangs])
def test_trouble_costs_no_admission_and_heals(tmp_path, monkeypatch, caplog, trouble):
    monkeypatch.setattr(writer, "FIRST_PAUSE", 1e-9)
    folder = tmp_path / "journal"
    world = record(World(nodes(1), queue()), JournalLimits(folder))
    run_one(world, "before")
    with monkeypatch.context() as patch:
        trouble(folder, patch)
        for number in range(3):
            run_one(world, f"during-{number}")
            assert writer.FAILING._value.get() == 1
        world.scheduler.writer.take(HistoryEntry(key("late"), "uid", 0.0, "Queued", "muster@test"))
        world.scheduler.writer.write()
    if folder.is_file():
        folder.unlink()
    run_one(world, "after")
    end(world)

    assert writer.FAILING._value.get() == 0
    if trouble is not _disk_hangs:  # That one heals each time that the disk catches up.
        assert [line.levelname for line in caplog.records].count("WARNING") == 1
    assert replay(folder).same
    assert b'"Admit","key":["team","after"]' in max(folder.iterdir()).read_bytes()
    assert [fact.what for fact in history(folder, "team", "late").facts] == ["Queued"]


def test_a_snapshot_that_cannot_fit_is_named(tmp_path, caplog):
    world = record(World(nodes(200), queue()), JournalLimits(tmp_path, segment=4096, total=8192))
    run_one(world, "job")
    assert "larger than --journal-size" in caplog.records[0].error
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("segment", "total", "cause"),
    [("64M!", "1Gi", "--journal-segment-size"), ("1Mi", "12", "--journal-size: '12' is less"), ("1Gi", "1Gi", "twice")],
)
def test_bad_sizes_are_refused(tmp_path, segment, total, cause):
    with pytest.raises(BadInputError, match=cause):
        JournalLimits.parse(tmp_path, segment, total)
