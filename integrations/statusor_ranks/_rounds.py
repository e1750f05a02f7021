"""How the ranks reach one verdict through a store, round after round.

Each rank stores its report if it has one, signs in, and waits for the key `verdict`. The last rank
to arrive proposes a verdict, and so does a rank that runs out of time. The store's compare-and-set
keeps only the first proposal, so the ranks cannot disagree. The last rank to leave clears the keys.
"""

import json
import os
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from torch.distributed import FileStore, PrefixStore, Store  # type: ignore[attr-defined]

from statusor import Code, from_exception

_CHUNK_BYTES = 4 << 20  # a TCP store drops a client that sends a value of over 8 MiB
_EMPTY = {"first": "", "present": "", "arrived": "0", "left": "0"}


class Verdict(NamedTuple):
    # The first rank that reported an error, and in how many chunks.
    reporter: int | None
    chunks: int
    missing: list[int]


class Rounds:
    """One rank's side of the rounds. Every method but `__init__` can block, and can raise."""

    def __init__(self, store: Store, rank: int, ranks: Sequence[int]) -> None:
        self._group_store = store
        self._store: Any = None  # torch's stubs lack half of a store's methods
        self._rank = rank
        self._ranks = ranks
        self._number = 0
        while isinstance(store, PrefixStore):
            store = store.underlying_store
        self._path = store.path if isinstance(store, FileStore) else None  # type: ignore[attr-defined]
        # `init_process_group` serves a TCP store from the process of the lowest rank.
        self._host = None if self._path else min(ranks)

    def meet(self, report: bytes | None, deadline: float) -> tuple[Verdict, bytes]:
        """Return this round's verdict and its first report. Call `leave` next."""
        if self._path:
            os.stat(self._path)  # torch would replace a lost file, and then read it for ever
        if self._store is None:
            self._store = self._connect()
        if report is not None:
            self._submit(report)
        store = self._store
        store.append(self._key("present"), f"{self._rank} ")
        if store.add(self._key("arrived"), 1) == len(self._ranks):
            proposal = self._propose([])
        elif self._wait("verdict", deadline):
            proposal = ""  # there is a verdict, so the next line only reads it
        else:
            present = set(map(int, self._read("present").split()))
            proposal = self._propose([rank for rank in self._ranks if rank not in present])
        verdict = Verdict(*json.loads(store.compare_set(self._key("verdict"), "", proposal)))
        keys = self._chunk_keys(verdict.reporter, verdict.chunks)
        return verdict, b"".join(store.multi_get(keys)) if keys else b""

    def leave(self, verdict: Verdict, deadline: float) -> None:
        """End the round. The store's host stays until the others have read the verdict.

        Otherwise it could exit at once, and they would get UNAVAILABLE where it got OK.
        """
        store = self._store
        if self._rank in verdict.missing:
            return
        if store.add(self._key("left"), 1) == len(self._ranks) - len(verdict.missing):
            if not verdict.missing:  # or else it stays, for the ranks that come late
                self._clear(verdict)
            if self._host not in (None, self._rank):
                store.set(self._key("all left"), "")
        elif self._rank == self._host and self._wait("all left", deadline):
            store.delete_key(self._key("all left"))
        self._number += 1

    def _connect(self) -> Store:
        """Return a store whose keys no earlier life of this group has touched.

        torchrun keeps its store when it restarts a job, and the new groups get the old names.
        """
        # Only on a single node do all the ranks have the same count of restarts.
        one_node = os.environ.get("GROUP_WORLD_SIZE") == "1"
        restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT") if one_node else None
        store: Any = PrefixStore(f"statusor/{len(self._ranks)}/{restarts}", self._group_store)
        life = store.add("life", 0)
        while store.add(f"{life}/joined/{self._rank}", 1) > 1:  # this rank has been here before
            life = int(store.compare_set("life", str(life), str(life + 1)))
        # A wait locks its connection, which torch and other groups use too. So open another.
        return PrefixStore(str(life), store.clone())

    def _submit(self, report: bytes) -> None:
        chunks = [report[at : at + _CHUNK_BYTES] for at in range(0, len(report), _CHUNK_BYTES)]
        keys = self._chunk_keys(self._rank, len(chunks))
        # The chunks go first, so that a rank which dies here leaves no claim without a report.
        self._store.multi_set(keys, chunks)
        claim = json.dumps([self._rank, len(chunks)]).encode()
        if self._store.compare_set(self._key("first"), "", claim) != claim:
            for key in keys:
                self._store.delete_key(key)

    def _propose(self, missing: list[int]) -> str:
        reporter, chunks = json.loads(claim) if (claim := self._read("first")) else (None, 0)
        return json.dumps(Verdict(reporter, chunks, missing))

    def _clear(self, verdict: Verdict) -> None:
        self._store.multi_set([*map(self._key, _EMPTY)], [*_EMPTY.values()])
        for key in self._key("verdict"), *self._chunk_keys(verdict.reporter, verdict.chunks):
            self._store.delete_key(key)

    def _read(self, name: str) -> bytes:
        """Return a value, or b"". `get` would wait for an absent key."""
        return bytes(self._store.compare_set(self._key(name), "", ""))

    def _wait(self, name: str, deadline: float) -> bool:
        """Return whether the key appeared in time."""
        keys = [self._key(name)]
        if self._path:  # a file store's `wait` looks only every 10 ms, and counts in whole seconds
            pause = 20e-6
            while not (found := self._store.check(keys)) and time.monotonic() < deadline:
                time.sleep(pause)
                pause = min(2 * pause, 0.01)
            return bool(found)
        try:
            # At least a millisecond, since a store takes zero for no limit.
            self._store.wait(keys, timedelta(seconds=max(deadline - time.monotonic(), 0.001)))
        except RuntimeError as exception:
            if from_exception(exception).code is not Code.DEADLINE_EXCEEDED:
                raise
            return False
        return True

    def _key(self, name: str) -> str:
        # No rank is ever two rounds ahead of another, so the keys that are only reset take turns.
        return f"{self._number % 2 if name in _EMPTY else self._number}/{name}"

    def _chunk_keys(self, reporter: int | None, count: int) -> list[str]:
        return [self._key(f"report/{reporter}/{index}") for index in range(count)]
