"""A protobuf message as a detail."""

from google.rpc.error_details_pb2 import ErrorInfo, RetryInfo

from statusor import unavailable_error

KEY = "type.googleapis.com/google.rpc.RetryInfo"


def test_it_is_stored_under_its_type_url_and_junk_is_none():
    info = RetryInfo(retry_delay={"seconds": 5})
    error = unavailable_error("busy").with_detail(info)
    assert error.payloads == {KEY: info.SerializeToString()}
    assert (error.detail(RetryInfo), error.detail(ErrorInfo)) == (info, None)
    assert error.with_payload(KEY, b"\xff\xff").detail(RetryInfo) is None
