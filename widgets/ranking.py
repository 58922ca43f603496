"""Class scores as an answer: the best classes or tokens, with their names and probabilities."""

from dataclasses import dataclass

from runtime.display.scores import ScoreKind, probabilities, show_probability, top_indices
from runtime.stats import stats
from runtime.text import cells, fitted, show_number
from runtime.value import Array
from widgets.grid import CURSOR, bar, window
from widgets.plane import Plane
from widgets.styled_text import PLAIN, Ink, beside, ink, width_of
from widgets.value_context import ValueContext

MAX_RANKED = 100
MAX_NAME = 32


@dataclass(frozen=True, slots=True)
class RankedClasses:
    indices: list[int]
    probabilities: list[float]


def class_axis(context: ValueContext) -> int:
    axis = context.snapshot.interpretation.class_axis
    assert axis is not None
    return axis


def position_axis(context: ValueContext) -> int | None:
    """The axis of the tokens, queries or images that each have a ranking of their own."""
    plane, classes = context.plane, class_axis(context)
    return next((axis for axis in (plane.rows, plane.columns) if axis not in (None, classes)), None)


def ranked(context: ValueContext, plane: Plane, count: int = MAX_RANKED, source: str = "value") -> RankedClasses:
    axis = class_axis(context)

    def rank() -> RankedClasses:
        scores = plane.line(context.snapshot.sources[source], axis)
        best = top_indices(scores, count)
        return RankedClasses(best.tolist(), probabilities(scores, _kind(context, source))[best].tolist())

    return context.remembered((ranked, source, plane.placed(axis, 0).index, count), rank)


def moved_in_ranking(context: ValueContext, by: int, *, vertical: bool) -> Plane:
    """Move the cursor: vertically through the positions if there are several, and otherwise through the ranks."""
    plane, axis, positions = context.plane, class_axis(context), position_axis(context)
    if vertical and positions is not None:
        plane = plane.moved(positions, by)
        return plane.placed(axis, ranked(context, plane).indices[0])
    best = ranked(context, plane).indices
    rank = best.index(plane.index[axis]) + by if plane.index[axis] in best else 0
    return plane.placed(axis, best[max(min(rank, len(best) - 1), 0)])


def ranking(context: ValueContext, width: int, height: int) -> list[Ink]:
    positions = position_axis(context)
    if positions is None or width < 70:
        return _best_classes(context, width, height)
    left = _best_at_each_position(context, positions, min(max(width // 3, 28), 44), height)
    return beside([left, _best_classes(context, width - max(map(width_of, left)) - 4, height)], 3)


def _kind(context: ValueContext, source: str = "value") -> ScoreKind:
    """Each side is judged by itself, since a broken model may give all zeros where its reference gives logits."""
    snapshot = context.snapshot
    found = (
        snapshot.stats
        if source == "value"
        else context.remembered((stats, source), lambda: stats(snapshot.sources[source]))
    )
    return ScoreKind.of(found.min, found.max)


def _best_classes(context: ValueContext, width: int, height: int) -> list[Ink]:
    snapshot, plane, palette, axis = context.snapshot, context.plane, context.palette, class_axis(context)
    best, chosen, is_logits = ranked(context, plane), plane.index[axis], _kind(context) is ScoreKind.LOGITS
    rows = window(best.indices.index(chosen) if chosen in best.indices else 0, len(best.indices), height - 1)
    scores, wanted = plane.line(snapshot.real, axis), _reference_probabilities(context)
    names = [snapshot.interpretation.name_of(best.indices[rank]) for rank in rows]
    digits = max(len(str(len(scores))), 5)
    numbers = f"{'logit' if is_logits else 'value':>10}{'softmax' if is_logits else '':>9}"
    numbers += f"{'reference':>10}" * (wanted is not None)
    room = width - digits - len(numbers) - 2
    name_width = max(min(max(map(cells, names)), MAX_NAME, room), 0) if any(names) else 0
    lines = [[ink(f"{_noun(context):>{digits}} {'':{name_width}}{numbers}", palette.faint)]]
    for rank, name in zip(rows, names, strict=True):
        index, probability = best.indices[rank], best.probabilities[rank]
        line = [ink(f"{index:>{digits}}", CURSOR if index == chosen else palette.faint)]
        line += [ink(f" {fitted(name, name_width)}"), ink(f"{show_number(scores[index].item()):>10}", palette.faint)]
        line += [ink(f"{show_probability(probability):>9}", palette.written if rank == 0 else PLAIN)]
        line += [] if wanted is None else [ink(f"{show_probability(wanted[index]):>10}")]
        lines.append([*line, ink(" " + bar(min(probability, 1) * min(room - name_width, 40)), palette.of(1))])
    return lines


def _reference_probabilities(context: ValueContext) -> Array | None:
    reference, plane, axis = context.snapshot.reference, context.plane, class_axis(context)
    if reference is None:
        return None
    key = (_reference_probabilities, plane.placed(axis, 0).index)
    return context.remembered(key, lambda: probabilities(plane.line(reference, axis), _kind(context, "reference")))


def _best_at_each_position(context: ValueContext, positions: int, width: int, height: int) -> list[Ink]:
    """A position is marked where the reference has another best class."""
    snapshot, plane, palette = context.snapshot, context.plane, context.palette
    meaning, current = snapshot.interpretation, plane.index[positions]
    digits = max(len(str(plane.shape[positions])), 3)
    name_width = width - digits - 10 if meaning.names else 12
    lines = [[ink(f"{'at':>{digits}} best {_noun(context)}", palette.faint)]]
    for position in window(current, plane.shape[positions], height - 1):
        there = plane.placed(positions, position)
        best = ranked(context, there, 1)
        differs = snapshot.reference is not None and ranked(context, there, 1, "reference").indices != best.indices
        name = meaning.name_of(best.indices[0]) or f"{_noun(context)} {best.indices[0]}"
        look = palette.faint if best.indices[0] == meaning.background else PLAIN
        lines.append(
            [
                ink(f"{position:>{digits}}", CURSOR if position == current else palette.faint),
                ink(f" {fitted(name, name_width)}{show_probability(best.probabilities[0]):>7}", look),
                ink(" ≠" if differs else "  ", palette.warning),
            ]
        )
    return lines


def _noun(context: ValueContext) -> str:
    names = context.snapshot.interpretation.names
    return "token" if names and names.are_tokens else "class"
