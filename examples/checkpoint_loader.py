"""A service that loads checkpoints onto a device, shard by shard.

It retries a store that is UNAVAILABLE, and falls back to the next one on NOT_FOUND. A client gets
the HTTP status of the error's code and the text that is written here. The rest is only logged.
"""

import hashlib
import io
import json
import logging
import re
import socket
import tempfile
import threading
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import stamina
import uvicorn
from fastapi import FastAPI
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
    raised_error,
    return_error,
    return_if_error,
    sees_errors,
    throws,
    unavailable_error,
    value_or,
)
from statusor_device import HostDevice
from statusor_http import from_response
from statusor_http.fastapi import install

# Reads the bytes that are stored under a key.
Store = Callable[[str], StatusOr[bytes]]


def folder_store(root: Path) -> Store:
    @catches(OSError)  # the errno picks the code
    def read(key: str) -> bytes:
        return (root / key).read_bytes()

    return read


def is_unavailable(exception: BaseException) -> bool:
    return (error := raised_error(exception)) is not None and error.code is Code.UNAVAILABLE


@sees_errors(stamina.retry(on=is_unavailable, attempts=4, wait_max=0.01))
def read_with_retries(store: Store, key: str) -> StatusOr[bytes]:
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


def make_app(stores: Sequence[Store], device: HostDevice) -> FastAPI:
    install(app := FastAPI())

    @app.post("/load")
    @throws
    @propagates
    def load(checkpoint: str) -> StatusOr[list[str]]:
        buffers = {}
        for shard in stream_shards(stores, checkpoint):
            name, array = assign_or_return(shard, f"loading {checkpoint}")
            buffers[name] = assign_or_return(device.put(array), f"placing {name}")
        return list(buffers)

    return app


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
    (write_checkpoint(root / "cache/garbled") / "manifest.json").write_text("{")
    archive, hiccups = folder_store(root / "archive"), iter(range(2))

    def flaky_archive(key: str) -> StatusOr[bytes]:
        if key.startswith("offline/") or next(hiccups, None) is not None:
            return unavailable_error("the archive is restarting")
        return archive(key)

    return [folder_store(root / "cache"), flaky_archive]


def main() -> None:
    logging.basicConfig(format="%(levelname)s %(message)s")
    names = "cached", "archived", "absent", "..", "corrupt", "partial", "garbled", "huge", "offline"
    with (
        tempfile.TemporaryDirectory() as root,
        HostDevice(memory_limit=1024) as device,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        config = uvicorn.Config(make_app(make_stores(Path(root)), device), log_config=None)
        threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/load"
        for name in names:
            response = httpx.post(url, params={"checkpoint": name}, trust_env=False, timeout=60)
            status = from_response(response)
            print(name, response.status_code, status if is_error(status) else response.text)


if __name__ == "__main__":
    main()
