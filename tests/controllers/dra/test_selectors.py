import subprocess
import sys

import pytest

from muster.scheduler.dra.cel import cost_fault, evaluate
from muster.scheduler.dra.device_index import names_read
from muster.scheduler.dra.values import Device

CARD = Device("", (("d/model", "H100"), ("d/numa", 1)), (("d/driver", "570.1.2"),), (("d/memory", "81559Mi"),))
OF, MEMORY = 'device.attributes["d"]', 'device.capacity["d"].memory'
ENDLESS = "".join(f"[0,1,2,3,4,5,6,7,8,9].all(x{depth}, " for depth in range(10)) + "true" + ")" * 10


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f'device.driver == "d" && {OF}.numa == 1', True),
        (f'{MEMORY}.compareTo(quantity("80Gi")) >= 0', False),
        (f'{MEMORY}.isGreaterThan(quantity("80G"))', True),
        ('quantity("1Gi") == quantity("1024Mi") && quantity("1k").add(24).asInteger() == 1024', True),
        (f'{OF}.driver.isLessThan(semver("570.10.0")) && {OF}.driver.major() == 570', True),
        ('semver("1.0.0-rc.2").isLessThan(semver("1.0.0-rc.10"))', True),
        ('semver("1.0.0-rc.2").isLessThan(semver("v1", true)) && !isSemver("1.0")', True),
        (f'cel.bind(gpu, {OF}, gpu.model.lowerAscii().matches("^h1"))', True),
        ('has(device.attributes["other"].model)', False),
        ('"other" in device.attributes && device.attributes["other"].model == "x"', False),
        ('"d" in device.capacity && size(device.attributes) == 1', True),
        ('cel.bind(all, device.attributes, has(all["other"].model))', False),
        (f"{OF}.?colour.orValue(1) == 1", True),
    ],
)
def test_selectors_mean_what_they_mean_to_kubernetes(expression, expected):
    assert evaluate(expression, "d", CARD) is expected


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("1 +", "does not compile"),
        (f"{OF}.colour == 1", "reads colour, which the device does not have"),
        (f"{OF}.numa", "does not give true or false"),
        (f'{MEMORY}.isLessThan(semver("1.0.0"))', "cannot stand in"),
        (ENDLESS, "budget exceeded"),
        ("true || " * 2000 + "true", "longer than"),
    ],
    ids=range(6),
)
def test_a_selector_that_fails_says_why(expression, cause):
    assert cause in evaluate(expression, "d", CARD)


@pytest.mark.parametrize(
    "expression",
    [
        f'{OF}["uu" + "id"] == ""',
        f'{OF}.exists(k, k == "x")',
        f"size({OF}) > 3",
        '"d" in device.attributes',
        f"{OF}[{OF}.a] == 1",
        f"{OF}.a in {OF}",
        f'["a"].exists(name, {OF}[name] == 1)',
        f"[{OF}].all(names, names.all(name, true))",
    ],
)
def test_a_selector_that_could_read_any_name_sees_whole_devices(expression):
    assert names_read(expression) is None


def test_a_plain_selector_is_blind_to_identity():
    names = names_read(f'{OF}.model in ["a", "b"] && "numa" in {OF} && {OF}["rack"] == 1')
    assert {"model", "numa", "rack"} <= names
    assert "uuid" not in names


@pytest.mark.parametrize(
    "expression",
    [
        ENDLESS,
        "".join(f"cel.bind(a{n + 1}, a{n} + a{n}, " for n in range(30)) + "true" + ")" * 30,
        '"aaaa"' + '.replace("a", "aaaaaaaaaaaaaaaa")' * 8 + ' == ""',
        f'// "\n{ENDLESS} // "',
    ],
    ids=range(4),
)
def test_loops_and_growing_strings_are_refused_before_they_run(expression):
    assert "cost too much" in cost_fault([expression], kinds=1)


def test_a_plain_selector_may_run_for_each_device_of_a_large_cluster():
    assert not cost_fault([f'{OF}.uuid != "GPU-1" && {MEMORY}.compareTo(quantity("80Gi")) >= 0'], kinds=40_000)


def test_the_library_is_not_loaded_without_a_selector():
    code = "import sys, muster.controllers.scheduler_feed; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
