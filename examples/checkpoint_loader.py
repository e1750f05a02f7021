"""A service that loads checkpoints onto a device, shard by shard.

It retries a store that is UNAVAILABLE, falls back to the next one on NOT_FOUND, logs each failure
whole, and answers HTTP with the status that the error's code stands for.
"""

import hashlib
import io
import json
import logging
import re
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statusor import (
    OK,
    Code,
    Status,
    StatusOr,
    assign_or_return,
    catches,
    data_loss_error,
    invalid_argument_error,
    is_error,
    not_found_error,
    propagates,
    return_error,
    return_if_error,
    unavailable_error,
    value_or,
)
from statusor_device import Buffer, HostDevice

logger = logging.getLogger("loader")

# Reads the bytes that are stored under a key.
Store = Callable[[str], StatusOr[bytes]]
PAUSES = (0.01, 0.02, 0.04)


def folder_store(root: Path) -> Store:
    @catches(OSError)  # the errno picks the code
    def read(key: str) -> bytes:
        return (root / key).read_bytes()

    return read


def read_with_retries(store: Store, key: str) -> StatusOr[bytes]:
    for pause in PAUSES:
        result = store(key)
        if not is_error(result) or result.code is not Code.UNAVAILABLE:
            return result
        logger.warning("Retrying %s after %s", key, result)
        time.sleep(pause)
    return store(key)


@propagates
def read_from_any(stores: Sequence[Store], key: str) -> StatusOr[bytes]:
    for store in stores:
        # Only NOT_FOUND moves on. A store that is down may hold the only copy.
        found = value_or(read_with_retries(store, key), None, on=Code.NOT_FOUND)
        if (data := assign_or_return(found, f"reading {key}")) is not None:
            return data
    return not_found_error(f"no store has {key}")


def check_name(name: str) -> Status:
    return OK if re.fullmatch(r"[\w-]+", name) else invalid_argument_error(f"bad name {name!r}")


@catches(ValueError, code=Code.DATA_LOSS)  # the file is at fault, not the client
def parse_manifest(data: bytes) -> StatusOr[dict[str, str]]:
    """A manifest maps each shard's name to its SHA-256."""
    manifest = json.loads(data)
    if not isinstance(manifest, dict) or any(is_error(check_name(name)) for name in manifest):
        return data_loss_error("the manifest is not a mapping of shard names")
    return manifest


@catches(ValueError, EOFError, code=Code.DATA_LOSS)
def parse_shard(data: bytes, digest: str) -> StatusOr[NDArray[Any]]:
    if hashlib.sha256(data).hexdigest() != digest:
        return data_loss_error("its checksum is wrong")
    array: NDArray[Any] = np.load(io.BytesIO(data))
    return array


@propagates
def stream_shards(stores: Sequence[Store], checkpoint: str) -> Generator[tuple[str, NDArray[Any]]]:
    """Yield one shard at a time. An error is the last item."""
    return_if_error(check_name(checkpoint))
    manifest = assign_or_return(read_from_any(stores, f"{checkpoint}/manifest.json"))
    for name, digest in assign_or_return(parse_manifest(manifest)).items():
        data = read_from_any(stores, f"{checkpoint}/{name}.npy")
        if is_error(data) and data.code is Code.NOT_FOUND:
            return_error(data, code=Code.DATA_LOSS)  # a 404 would say that the checkpoint is absent
        yield name, assign_or_return(parse_shard(assign_or_return(data), digest), f"shard {name}")


@propagates
def load(stores: Sequence[Store], checkpoint: str, device: HostDevice) -> dict[str, Buffer]:
    buffers = {}
    for shard in stream_shards(stores, checkpoint):
        name, array = assign_or_return(shard, f"loading {checkpoint}")
        buffers[name] = assign_or_return(device.put(array), f"placing {name}")
    return buffers


class Handler(BaseHTTPRequestHandler):
    def __init__(self, stores: Sequence[Store], device: HostDevice, *args: Any) -> None:
        self.stores, self.device = stores, device
        super().__init__(*args)

    def do_POST(self) -> None:
        result = load(self.stores, self.path.removeprefix("/load/"), self.device)
        if is_error(result):
            logger.error("%s", result.format())  # the log gets the trace, and the client does not
            self.answer(result.code.http_status, result.to_dict())
        else:
            self.answer(200, {"shards": list(result), "bytes": self.device.bytes_in_use})

    def answer(self, status: int, body: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


# The rest sets up some stores, sound and broken, and plays the client.


def write_checkpoint(folder: Path, size: int = 4) -> Path:
    folder.mkdir(parents=True)
    manifest = {}
    for name in "embed", "head":
        np.save(path := folder / f"{name}.npy", np.ones(size, np.float32))
        manifest[name] = hashlib.sha256(path.read_bytes()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def make_stores(root: Path) -> list[Store]:
    write_checkpoint(root / "cache/cached")
    write_checkpoint(root / "archive/archived")
    write_checkpoint(root / "cache/huge", size=1000)
    (write_checkpoint(root / "cache/corrupt") / "head.npy").write_bytes(b"junk")
    (write_checkpoint(root / "cache/partial") / "head.npy").unlink()
    archive, hiccups = folder_store(root / "archive"), iter(range(2))

    def flaky_archive(key: str) -> StatusOr[bytes]:
        if key.startswith("offline/") or next(hiccups, None) is not None:
            return unavailable_error("the archive is restarting")
        return archive(key)

    return [folder_store(root / "cache"), flaky_archive]


def main() -> None:
    logging.basicConfig(format="%(levelname)s %(message)s")
    names = ["cached", "archived", "absent", "..", "corrupt", "partial", "huge", "offline"]
    with (
        tempfile.TemporaryDirectory() as root,
        HostDevice(memory_limit=1024) as device,
        HTTPServer(("127.0.0.1", 0), partial(Handler, make_stores(Path(root)), device)) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in names:
            with closing(HTTPConnection("127.0.0.1", server.server_port)) as connection:
                connection.request("POST", f"/load/{name}")
                response = connection.getresponse()
                print(name, response.status, response.read().decode())
        server.shutdown()


if __name__ == "__main__":
    main()
