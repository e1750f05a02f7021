"""This file gets its statuses from elsewhere, and never names statusor."""

import threading

from library import Store


def put(store: Store) -> None:
    threading.Thread(target=store.open)  # error: error-unseen
