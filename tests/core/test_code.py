import json

import pytest

from statusor import Code


def test_a_code_prints_as_its_name():
    code = Code.NOT_FOUND
    assert [str(code), f"{code}", "%s" % code, f"{code:>10}"] == [*["NOT_FOUND"] * 3, " NOT_FOUND"]  # noqa: UP031


def test_a_code_is_still_a_number_where_one_is_asked_for():
    code = Code.NOT_FOUND
    assert [f"{code:02d}", "%d" % code, json.dumps(code)] == ["05", "5", "5"]  # noqa: UP031


@pytest.mark.parametrize("code", Code)
def test_the_code_of_a_codes_http_status_has_that_status(code):
    assert Code.from_http_status(code.http_status).http_status == code.http_status


def test_only_2xx_is_ok():
    ok = [status for status in range(-1, 1000) if Code.from_http_status(status) is Code.OK]
    assert ok == list(range(200, 300))
    assert [Code.from_http_status(status).name for status in (302, 418, 502, 599)] == [
        "UNKNOWN",
        "FAILED_PRECONDITION",
        "UNAVAILABLE",
        "INTERNAL",
    ]
    with pytest.raises(TypeError, match="not str"):
        Code.from_http_status("404")
