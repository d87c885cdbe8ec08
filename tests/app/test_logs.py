import json
import logging

from muster.api.wire import Key
from muster.app.logs import JsonFormatter, TextFormatter


def record(message, **fields):
    return logging.makeLogRecord({"name": "muster", "levelname": "INFO", "msg": message, "created": 0, **fields})


def test_json_carries_any_field():
    line = JsonFormatter().format(record("Admitted", key=Key("team", "job"), pods=3, odd="\udcff", level="mine"))
    assert json.loads(line) == {
        "time": "1970-01-01T00:00:00.000Z",
        "level": "info",
        "logger": "muster",
        "message": "Admitted",
        "key": "team/job",
        "pods": 3,
        "odd": "'\\udcff'",
    }


def test_text_keeps_a_record_on_one_line():
    line = TextFormatter().format(record("a\nb", error="c\nd"))
    assert line == '1970-01-01T00:00:00.000Z INFO    "a\\nb" error="c\\nd"'
