from library import find, save

from statusor import StatusOr


class Lazy:
    def use(self) -> StatusOr[int]:
        self.action()  # error: unused-status
        return find()

    def set_up(self) -> None:
        self.action = later


later = [save][0]
