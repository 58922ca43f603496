import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from runtime.display.lanes import MAX_LANES, LaneNode, draw_lanes
from runtime.display.memory_map import MemoryMap
from runtime.display.snapshot import Snapshot
from runtime.layout import channels_first, packed
from runtime.text import fitted
from runtime.value import Layout, Value
from widgets import heat
from widgets.grid import bar_list
from widgets.palette import DARK
from widgets.plane import Plane
from widgets.styled_text import PLAIN, ink, strip_of


def test_a_residual_block_forks_and_joins():
    nodes = [LaneNode((), 0, "●"), LaneNode((0,), 1, "●"), LaneNode(), LaneNode((1,), 2, "●"), LaneNode((2, 0), 3, "●")]
    assert [each.glyphs for each in draw_lanes(nodes)] == ["●", "├─●", "│ │", "│ ●", "●─╯"]


def test_tensors_beyond_the_lanes_are_named_at_their_reader():
    count = MAX_LANES + 3
    *_, last = draw_lanes(
        [*(LaneNode((), tensor, "●") for tensor in range(count)), LaneNode(tuple(range(count)), None, "●")]
    )
    assert last.unlaned == (0, 1, 2) and len(last.glyphs) == 2 * MAX_LANES - 1


@given(st.text("ab[]/卷积\x1b\n"), st.integers(0, 12))
def test_a_name_fits_its_column_exactly(name, width):
    assert cell_len(fitted(name, width)) == width and fitted(name, width).isprintable()


def test_a_long_name_keeps_what_tells_it_from_the_next():
    assert fitted("/encoder/layer.0/attention/q/MatMul_output_0", 19) == "/encod…on/q/MatMul…"
    assert fitted("/q/MatMul_output_0", 18) == "/q/MatMul_output_0"


def test_a_number_is_never_cut_silently():
    assert strip_of([ink("max 1234")], 6, PLAIN).text == "max … "
    assert strip_of([ink("max 1234 ok")], 5, PLAIN, left=6).text == " … ok"


@pytest.mark.parametrize(
    ("shape", "stored"), [((2, 6, 1, 3), Layout.NC4HW4), ((2, 3, 2, 5), Layout.NHWC), ((2, 2, 3, 1, 4), Layout.NCHW44)]
)
def test_offsets_lead_to_the_right_elements_in_every_layout(shape, stored):
    array = np.arange(1, np.prod(shape) + 1).reshape(shape)
    plain, value = channels_first(array, stored), Value.of(array).with_layout(stored)
    memories = {
        stored: array,
        Layout.NCHW: plain,
        Layout.NHWC: np.moveaxis(plain, 1, -1),
        Layout.NC4HW4: packed(plain, 4),
    }
    for layout in MemoryMap.choices(value):
        links, memory = MemoryMap.of(value, 4, layout), memories[layout].ravel()
        assert [memory[links.offset(index)] for index in np.ndindex(shape)] == array.ravel().tolist()
        assert [0 if (at := links.index(offset)) is None else array[at] for offset in range(links.size)] == list(memory)


def test_batch_lies_inside_the_channel_block():
    links = MemoryMap.of(Value((2, 6, 1, 3), np.dtype("f4"), layout=Layout.NC4HW4), 4)
    assert (links.offset((1, 5, 0, 2)), links.size) == (45, 48)


def test_one_nan_shows_in_a_shrunken_map():
    plane = np.zeros((1080, 1920), np.float32)
    plane[151, 77] = np.nan
    pixels = heat.resampled(plane, heat.fit(plane.shape, 20, 10), every=True)
    assert "".join(cell.text for line in heat.heat_map(pixels, heat.Scale.of(pixels)) for cell in line).count("N") == 1


@given(st.lists(st.sampled_from(["rows", "columns", "pages"])))
def test_the_cursor_stays_on_its_element_whichever_axes_are_shown(turns):
    array = np.arange(120).reshape(2, 3, 4, 5)
    plane = Plane.on(Value.of(array).with_layout(Layout.NHWC), Plane()).at((1, 2, 0, 3))
    assert (plane.rows, plane.columns, plane.pages) == (1, 2, 3)
    for role in turns:
        plane = plane.with_next_axis(role)
    assert plane.cut(array)[plane.place] == array[1, 2, 0, 3]


@pytest.mark.parametrize("fill", [-np.inf, -1e4, np.finfo(np.float32).min])
def test_a_mask_takes_no_part_in_the_colours(fill):
    scores = np.where(np.tri(40), np.linspace(1, 2, 40), fill).astype(np.float32)
    snapshot = Snapshot.of("scores", Value.of(scores))
    pixels = heat.resampled(scores, (10, 10), mask=snapshot.mask.cutoff)
    scale = heat.Scale.of(pixels)
    assert snapshot.span == (1, 2) and snapshot.first_bad is None and 1 <= scale.low < scale.high <= 2
    assert np.isneginf(pixels).tolist() == (np.tri(10) == 0).tolist()


@pytest.mark.parametrize("odd", [[-np.inf], [-np.inf] * 100 + [np.nan], [-np.inf] * 100 + [np.inf]])
def test_an_overflow_is_no_mask(odd):
    snapshot = Snapshot.of("x", Value.of(np.array([*odd, *np.ones(500)], np.float32)))
    assert snapshot.mask is None and snapshot.first_bad == (0,)


def test_one_outlier_flattens_only_the_linear_scale():
    pixels = np.append(np.random.default_rng(0).normal(size=999), 24_000)
    used = {kind: len(set(heat.Scale.of(pixels, kind).levels(pixels).tolist())) for kind in heat.ScaleKind}
    assert used["linear"] == 2 and used["percentile"] > 30 and used["log"] > 8
    assert heat.Scale.of(pixels, heat.ScaleKind.PERCENTILE).ends[1].startswith("≥")


def test_the_bar_of_a_negative_number_goes_left():
    lines = ["".join(cell.text for cell in line) for line in bar_list(np.array([-3.0, 1]), 0, (-3, 1), 80, 2, DARK)]
    assert lines[0].rindex("█") + 1 == lines[1].index("█")
