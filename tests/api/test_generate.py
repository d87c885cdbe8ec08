from pathlib import Path

from tools.crds import generated_files

ROOT = Path(__file__).parents[2]


def test_generated_files_are_fresh():
    files = generated_files()
    stale = [str(path) for path, text in files.items() if (ROOT / path).read_text(encoding="utf-8") != text]
    assert not stale, "run `python -m tools.crds`"
    assert {path.relative_to(ROOT) for path in (ROOT / "crds").glob("*.yaml")} <= set(files)
