"""Moves arrays off a device, runs out of its memory, recovers, and poisons a launch."""

import threading
import traceback

import numpy as np
from numpy.typing import NDArray

from statusor import (
    StatusError,
    StatusOr,
    assign_or_return,
    is_error,
    propagates,
    unavailable_error,
    value_or_throw,
)
from statusor_device import Buffer, HostDevice, data_to_tensors, to_tensor, transfer_from_device

Array = NDArray[np.float32]


@propagates
def gram_trace(device: HostDevice, rows: int) -> StatusOr[float]:
    """Compute on the device, and bring the result home. Nothing here raises."""
    inputs = assign_or_return(device.put(np.ones((rows, 8), np.float32)), "uploading")
    gram = device.execute(lambda x: x @ x.T, inputs)  # returns at once
    [matrix] = assign_or_return(transfer_from_device([gram]), f"multiplying {rows} rows")
    return float(matrix.trace())


def transfer(device: HostDevice) -> None:
    weights = value_or_throw(device.put(np.arange(6, dtype=np.float32).reshape(2, 3)))
    doubled = device.execute(lambda x: 2 * x, weights)
    for array in value_or_throw(data_to_tensors([weights, doubled], [None, "int32"])):
        print(array.dtype, array.tolist())


def run_out_of_memory(device: HostDevice) -> None:
    result = gram_trace(device, 1000)
    print(result.format() if is_error(result) else result)


def recover(device: HostDevice) -> None:
    print(f"{device.bytes_in_use} bytes in use; 100 rows give {gram_trace(device, 100)!r}")


def raise_at_the_boundary(device: HostDevice) -> None:
    inputs = value_or_throw(device.put(np.ones((1000, 8), np.float32)))
    try:
        to_tensor(device.execute(lambda x: x @ x.T, inputs))
    except StatusError as exception:
        print("".join(traceback.format_exception_only(exception)), end="")


def poison(device: HostDevice) -> None:
    peer_answered = threading.Event()

    def all_reduce(gradients: Array) -> Array:
        peer_answered.wait()
        return gradients

    gradients = value_or_throw(device.put(np.ones(4, np.float32)))
    reduced = device.execute(all_reduce, gradients, launch_id="step 7")
    buffers: dict[str, Buffer] = {
        "depends on it": device.execute(np.negative, reduced),
        "unrelated": device.execute(np.sum, gradients),
    }
    device.poison("step 7", unavailable_error("peer 3 stopped answering"))
    for name, buffer in buffers.items():
        print(f"{name}: {transfer_from_device([buffer])!r}")
    peer_answered.set()  # running work is never interrupted, so let it end


def main() -> None:
    with HostDevice(memory_limit=1 << 20) as device:
        for title, step in [
            ("Arrays come off a device that has 1 MiB", transfer),
            ("A result that needs 4 MB is a status, with its trace", run_out_of_memory),
            ("The memory is back, and the device goes on", recover),
            ("The public API raises the same failure", raise_at_the_boundary),
            ("A supervisor poisons a launch that would never end", poison),
        ]:
            print(f"\n== {title}")
            step(device)


if __name__ == "__main__":
    main()
