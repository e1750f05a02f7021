from library import fetch, find, read, save, user

from statusor import Error, assign_or_return, is_error, propagates, value_or


def problem() -> Error | None:
    return None


async def direct(flag: bool) -> None:
    if find():  # error: unchecked-status
        pass
    while not save():  # error: unchecked-status
        pass
    if flag and read(1):  # error: unchecked-status
        pass
    print(await fetch() or 0)  # error: unchecked-status
    print(1 if find() else 2)  # error: unchecked-status
    print([x for x in "ab" if find()])  # error: unchecked-status
    print(bool(problem()))  # error: unchecked-status
    print(user() is not None)  # error: unchecked-status
    print(f"size {find()}")  # error: unchecked-status
    print(max(find() or 0, 1, key=id))  # error: unchecked-status
    if (name := user()) is not None:  # error: unchecked-status
        print(name)
    assert save()  # error: unchecked-status
    assert save()  # type: ignore[unchecked-status]


def at_first_use(flag: bool) -> None:
    size = find()
    print("something else")
    if size:  # error: unchecked-status
        pass
    if flag:
        name = user()
    else:
        name = user()
    print(f"{name:>10}")  # error: unchecked-status


@propagates
def checked(flag: bool) -> int:
    print(f"{find()!r} {save()} {find()=}", problem() is None, read("text") or "")
    print(value_or(find(), 0) or 1, assign_or_return(user()) is None)
    size = find()
    if not is_error(size) and size:
        print(f"{size}")
    other = find()
    print(f"{other}" if isinstance(other, Error) else other or 1)
    name = user()
    if name is None:
        return 0
    if is_error(name):
        return 1
    if is_error(found := find()) or found:
        return 2
    try:
        late = find()
    except OSError:
        return 3
    else:
        if is_error(late):
            return 4
    return late or 5
