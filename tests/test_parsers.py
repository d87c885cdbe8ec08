"""Any text gives a value or a clear refusal. Quantities, images, check replies and journals have fuzz of their own."""

import math
import subprocess
import sys
from contextlib import suppress
from zoneinfo import ZoneInfo

from hypothesis import example, given
from hypothesis import strategies as st

from muster.agent.cgroups import Cgroups
from muster.api import labels
from muster.api.duration import format_duration, format_time, parse_duration, parse_time
from muster.api.resources import JOBS
from muster.api.wire import BadInputError
from muster.app.endpoints import Address
from muster.controllers.checks.builtin.calendar import Recurrence
from muster.integrations.registry import read_job
from muster.parse.admissions import read_charge
from muster.parse.manifests import parse_manifests
from muster.sandbox.fleet import Fleet
from muster.scheduler.dra.cel import compile_fault
from muster.simulation.trace import parse_trace
from tests.harness.builders import gang
from tests.scheduler.seeded import seeded

NUMBERS = ("0", "1", "31", "9" * 20, "9" * 5000, "-", ".", "\N{ARABIC-INDIC DIGIT ONE}", "\N{SUPERSCRIPT TWO}")
MARKS = [name for name in vars(labels).values() if isinstance(name, str) and name.startswith(labels.PREFIX)]


def near(*pieces, most=6):
    """Text that is nearly right gets further into a parser than noise does."""
    return st.lists(st.sampled_from((*pieces, *NUMBERS)) | st.text(max_size=2), max_size=most).map("".join)


@seeded(100)
@given(near("h", "ms", "s", "+", "1h"))
def test_durations(text):
    with suppress(BadInputError):
        seconds = parse_duration(text)
        assert math.isclose(parse_duration(format_duration(seconds)), seconds, abs_tol=0.001)


@seeded(100)
@given(
    st.sampled_from(["0000-01-01", "0001-01-01", "2027-02-29", "2027-01-09", "9999-12-31"]),
    st.sampled_from(["T00:00:00", "t23:59:59", "T23:59:60"]),
    st.sampled_from(["Z", "+23:59", "-23:59", "+99:00"]) | near("Z"),
)
def test_times(day, hour, zone):
    try:
        seconds = parse_time(day + hour + zone)
    except BadInputError:
        return
    assert parse_time(format_time(seconds)) == seconds // 1


@seeded(100)
@given(st.lists(st.just("*") | near("*", "/", ",", "L", "#", "SUN", "W", most=3), min_size=5, max_size=5))
def test_cron_lines(fields):
    with suppress(BadInputError):
        span = Recurrence(" ".join(fields), 60, ZoneInfo("Europe/Oslo"), "cron").upcoming(1.8e9)
        assert span is None or span.end > 1.8e9


@seeded(200)
@given(st.integers(0, 5), near(":", "/", "e", "d", "h", '"', ",", "\n", "nan", "inf", "2027-01-18", " UTC+", "Jan "))
def test_traces(column, cell):
    row = ["2027-01-18T14:30:00Z", "main", "8", "1h", "1", "1"]
    row[column] = cell
    with suppress(BadInputError):
        trace = parse_trace("submitted,queue,gpus_per_pod,duration,priority,cpu_per_pod\n" + ",".join(row), "trace")
        assert all(math.isfinite(job.submitted) and 0 <= job.duration < math.inf for job in trace.jobs)


@seeded(200)
@given(
    st.sampled_from(["", "apiVersion: v1\nkind: List\nitems: ", "apiVersion: v1\nkind: Pod\nmetadata: "]),
    near("{name: ", "{", "}", "[", "]", ": ", "\n", "&a ", "*a", "<<: ", "? ", "---", "!!int ", "!!bool ", "!!set "),
)
@example("", "!!int ")
def test_manifests(start, text):
    with suppress(BadInputError):
        assert all(isinstance(manifest.key.name, str) for manifest in parse_manifests(start + text, "file"))


@seeded(100)
@given(near("max", "\n", " ", "some avg10=", "full avg10=", " total=", "active_file ").filter(lambda t: len(t) < 4096))
def test_cgroup_files(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    for name in ("memory.current", "memory.stat", "memory.pressure"):
        (folder / name).write_bytes(text.encode())
    cgroups = Cgroups(folder)
    assert isinstance(cgroups.unreclaimable(""), int)
    assert cgroups.pressure("") is None or "some" in text


@seeded(150)
@given(st.sampled_from(MARKS), st.sampled_from(["labels", "annotations"]), st.booleans(), near("true", "h", most=2))
def test_marks_on_a_job_are_read_or_named_as_its_fault(name, where, on_template, text):
    job = gang()
    job["metadata"] |= {"namespace": "a", "uid": "0", "resourceVersion": "1", "creationTimestamp": format_time(0)}
    (job["spec"]["template"] if on_template else job)["metadata"][where][name] = text
    fault = read_job(JOBS, job).spec.fault
    assert not fault or labels.PREFIX in fault


@seeded(60)
@given(near("device", ".attributes", '["a"]', "(", ")", '"', "quantity", "==", "cel.bind("))
def test_selectors(text):
    assert len(compile_fault(text)) < 300


@seeded(60)
@given(near('{"format":1,"queue":"q","usage":[["f","r",', "]]}"), near(":", "[", "]"), near("h100=", "x", ":dra"))
def test_charges_addresses_and_pools(charge, address, pool):
    assert read_charge(charge) is None or "usage" in charge
    with suppress(BadInputError):
        assert 0 <= Address.parse(address).port < 2**16
    with suppress(BadInputError):
        assert Fleet.from_flags([pool]).pools


CAPPED = """
import resource
from pathlib import Path
from muster.api.quantity import parse_quantity
from muster.api.wire import BadInputError
from muster.parse.manifests import parse_manifests
from muster.parse.text_files import read_text

resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
bomb = "a0: &a0 [x]\\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\\n" for n in range(60))
for read in (
    lambda: parse_manifests(bomb, "file"),
    lambda: parse_manifests("[" * 10**7, "file"),
    lambda: parse_quantity("1e999999999999"),
    lambda: read_text(Path("/dev/zero")),
):
    try:
        read()
    except BadInputError as error:
        print(error)
"""


def test_endless_input_is_refused_within_a_cap_on_memory_and_cpu():
    result = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for cause, line in zip(("aliases", "nest", "exponent", "64 MiB"), result.stdout.splitlines(), strict=True):
        assert cause in line
