from library import save

from statusor import propagates, return_if_error, throws


@propagates
def test_passes_whatever_happens() -> None:  # error: error-unseen
    return_if_error(save())


@throws
@propagates
def test_can_fail() -> None:
    return_if_error(save())
