"""Which plane of a tensor is in view, and the element under the cursor."""

from __future__ import annotations

from dataclasses import dataclass, replace

from runtime.display.scores import line_through
from runtime.layout import is_blocked
from runtime.value import Array, Layout, Shape, Value


@dataclass(frozen=True, slots=True)
class Plane:
    shape: Shape = ()
    index: tuple[int, ...] = ()
    rows: int | None = None  # the axes that run down, across, and from page to page
    columns: int | None = None
    pages: int | None = None

    @staticmethod
    def on(value: Value, previous: Plane) -> Plane:
        """The plane to show first: an image's height and width, or else the last axes longer than 1.

        The cursor stays where it was, as far as it can.
        """
        shape = value.shape
        live = [axis for axis, size in enumerate(shape) if size > 1]
        if is_blocked(shape, value.layout):
            live.sort(key=lambda axis: (0, 1, 3, 4, 2)[axis])
        elif value.layout is Layout.NHWC and len(shape) == 4:
            live.sort(key=lambda axis: (0, 2, 3, 1)[axis])
        rows, columns = (*live[-2:], None, None)[:2]
        index = previous.index if len(previous.index) == len(shape) else (0,) * len(shape)
        return Plane(shape, (), rows, columns, live[-3] if len(live) > 2 else None).at(index)

    def with_axes(self, rows: int, columns: int, pages: int | None) -> Plane:
        return replace(self, rows=rows, columns=columns, pages=pages)

    def placed(self, axis: int | None, position: int) -> Plane:
        return self.moved(axis, position - self.position(axis))

    def at(self, index: tuple[int, ...]) -> Plane:
        return replace(self, index=tuple(max(min(i, size - 1), 0) for i, size in zip(index, self.shape, strict=True)))

    def moved(self, axis: int | None, by: int) -> Plane:
        return self.at(tuple(i + by * (each == axis) for each, i in enumerate(self.index)))

    def with_next_axis(self, role: str) -> Plane:
        """Give a role (rows, columns or pages) its next axis. If another role has that axis, the two swap."""
        roles = {"rows": self.rows, "columns": self.columns, "pages": self.pages}
        taken = (self.rows, self.columns) if role == "pages" else ()
        axes = [axis for axis, size in enumerate(self.shape) if size > 1 and axis not in taken]
        if (old := roles[role]) is None or not axes:
            return self
        new = next((axis for axis in axes if axis > old), axes[0])
        roles = {name: new if name == role else old if axis == new else axis for name, axis in roles.items()}
        return Plane(self.shape, self.index, **roles)

    @property
    def place(self) -> tuple[int, int]:
        """The cursor within the plane."""
        return self.position(self.rows), self.position(self.columns)

    def position(self, axis: int | None) -> int:
        return 0 if axis is None else self.index[axis]

    def length(self, axis: int | None) -> int:
        return 1 if axis is None else self.shape[axis]

    def cut(self, array: Array) -> Array:
        shown = (self.rows, self.columns)
        part = array[(*(slice(None) if axis in shown else i for axis, i in enumerate(self.index)), ...)]
        if self.rows is None or self.columns is None:
            return part.reshape(-1, 1)
        return part if self.rows < self.columns else part.T

    def line(self, array: Array, axis: int) -> Array:
        """The numbers along one axis through the cursor."""
        return line_through(array, self.index, axis)

    @property
    def words(self) -> list[str]:
        return [
            "↓" if axis == self.rows else "→" if axis == self.columns else str(i) for axis, i in enumerate(self.index)
        ]
