from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from widgets.map_layout import PORT, BoxSize, in_columns, lay_out

SIZES = st.builds(BoxSize, st.integers(14, 30), st.sampled_from([1, 3]), st.integers(0, 24))
STEPS = {"│▼": [(0, 1)], "─": [(-1, 0), (1, 0)], "╭╮┬├┤┼": [(0, 1)], "╭╰├┬┴┼": [(1, 0)], "╮╯┤┬┴┼": [(-1, 0)]}


def boxes_reached(layout, sizes, source):
    """Follow the drawn wire from a box as a reader would, going straight on where it crosses another."""
    x, y = layout.places[source]
    waiting, seen, reached = [(x + PORT, y + sizes[source].height, (0, 1))], set(), set()
    while waiting:
        x, y, heading = cell = waiting.pop()
        glyph, owner = layout.wires.get(y, {}).get(x, (None, None))
        if glyph is None:
            inside = (
                box for box, (left, top) in layout.places.items() if top == y and 0 <= x - left < sizes[box].width
            )
            reached.update(inside)
        elif cell not in seen:
            seen.add(cell)
            steps = [step for glyphs, each in STEPS.items() if glyph in glyphs for step in each]
            waiting += [(x + dx, y + dy, (dx, dy)) for dx, dy in (steps if owner == source else [heading])]
    return reached


@settings(max_examples=60)
@given(st.lists(SIZES, min_size=2, max_size=7), st.data())
def test_each_wire_leads_to_the_readers_of_its_box_and_to_no_other(sizes, data):
    edges = sorted(data.draw(st.sets(st.sampled_from(list(combinations(range(len(sizes)), 2))), max_size=9)))
    layout = lay_out(sizes, edges)
    for box in {source for source, _ in edges}:
        assert boxes_reached(layout, sizes, box) == {reader for source, reader in edges if source == box}
    for layer in layout.layers:
        for left, right in combinations(layer, 2):
            assert layout.places[left][0] + sizes[left].room <= layout.places[right][0]


def test_a_tall_chain_wraps_only_if_all_of_it_then_fits():
    sizes = [BoxSize(20, 3, 10)] * 8
    tall = lay_out(sizes, [(n, n + 1) for n in range(7)])
    wrapped = in_columns(tall, sizes, 60, 18)
    assert len({x for x, _ in wrapped.places.values()}) == 2 and all(y + 4 <= 18 for _, y in wrapped.places.values())
    assert in_columns(tall, sizes, 30, 18) is tall
