"""What release 0.1 stored opens whole. It wrote the files in `stored/`, so never rewrite them."""

import json
import pickle
from pathlib import Path

import pytest

from statusor import OK, Code, Error, value_or_throw

FOLDER = Path(__file__).with_name("stored")
WRITTEN = json.loads((FOLDER / "0.1.json").read_text())


@pytest.fixture
def pickled():
    return pickle.loads((FOLDER / "0.1.pickle").read_bytes())


@pytest.mark.parametrize("name", WRITTEN)
def test_dicts_and_pickles_open_whole(name, pickled):
    written = WRITTEN[name]
    error = Error.from_dict(written["dict with trace"])
    assert Error.from_dict(written["dict"]) == error == pickled[name]
    for each in error, pickled[name], pickle.loads(pickle.dumps(pickled[name])):
        assert each.to_dict(trace=True) == written["dict with trace"]
        assert each.format() == written["format"]


def test_the_other_pickled_things(pickled):
    assert pickled["ok"] is OK
    assert pickled["raised"].status == pickled["plain"]
    assert pickled["plain"].payloads == {"example/key": b"\0\xff"}
    with pytest.raises(FileNotFoundError, match="reading") as caught:
        value_or_throw(pickled["captured"])
    assert caught.value.filename == "weights.bin"


def test_nothing_says_who_wrote_them_so_strangers_get_only_the_code(pickled):
    for error in pickled["captured"], Error.from_dict(WRITTEN["plain"]["dict"]):
        assert error.redacted() == Error(Code.NOT_FOUND)
