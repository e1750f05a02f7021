"""One function runs on threads and on a Dask cluster. A failed part skips its dependents."""

from distributed import Client, LocalCluster

from statusor import StatusOr, not_found_error
from statusor.runtime import Scheduler, SupportsSubmit
from statusor_dask import DaskScheduler


def count_rows(part: int) -> StatusOr[int]:
    return 100 if part < 3 else not_found_error(f"no part {part}")


def add(*counts: int) -> int:
    return sum(counts)


def total_rows(scheduler: SupportsSubmit, parts: int) -> StatusOr[int]:
    counts = [scheduler.submit(count_rows, part) for part in range(parts)]
    return scheduler.submit(add, *counts).result()


def main() -> None:
    with (
        Scheduler() as threads,
        LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        for scheduler in threads, DaskScheduler(client):
            print(f"{total_rows(scheduler, 3)!r}, then {total_rows(scheduler, 4)!r}")


if __name__ == "__main__":
    main()
