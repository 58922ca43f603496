"""The folder that holds a cut, and what is said about it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from inspector.cut.case import CutCase, check_writable, checked_case
from inspector.cut.parts import Part
from inspector.export.archives import write_npz
from inspector.export.atomic_write import check_folder_target, staged
from inspector.export.request import Request
from inspector.job import Job
from inspector.report import Block, Report, Row, Table
from inspector.tensor_files.manifest import write_manifest
from runtime.errors import Unsupported
from runtime.model import Model, Trait
from runtime.record import Tick
from runtime.text import Line, plural, show_bytes
from runtime.value import Array, Value, show_shape

INPUTS, EXPECTED = "inputs.npz", "expected.npz"
MAX_TENSORS = 12  # rows in the text; the JSON has them all


def check_target(job: Job, path: Path) -> None:
    """Refuse a format or a folder that cannot be written, before any time is spent on a run."""
    check_writable(job.model)
    check_folder_target(path)


@contextmanager
def case_folder(path: Path) -> Iterator[Path]:
    """A new folder that takes the place of `path` once it is whole. Its manifest lets a later cut replace it."""
    with staged(path) as folder:
        folder.mkdir()
        yield folder
        write_manifest(folder, {"kind": "cut", "other_files": sorted(each.name for each in folder.iterdir())}, [])


def write_arrays(case: CutCase, folder: Path) -> None:
    request = Request(case.model, "npz", 4, {}, None, None, lambda note: None)
    write_npz(folder / INPUTS, request, case.inputs.items())
    write_npz(folder / EXPECTED, request, case.expected.items())


def write_cut(
    job: Job,
    part: Part,
    inputs: Mapping[int, Value],
    path: Path,
    *,
    constants: Mapping[int, Array] | None = None,
    anonymous: bool = False,
    tick: Tick = lambda: None,
) -> Report:
    model = job.model
    check_target(job, path)
    if state := [index for index in part.stored_tensors(model) if index in job.feed.variables]:
        raise Unsupported(f"A cut cannot hold what earlier runs left in {model.labels[state[0]]!r}. Cut the first run.")
    with case_folder(path) as folder:
        case = checked_case(model, part, inputs, folder, constants=constants, anonymous=anonymous, tick=tick)
        write_arrays(case, folder)
    notes = ["Read back, it computes the same values. It holds the model's real weights and activations."]
    if job.precision:
        notes.append(f"The inputs come from the run in {job.precision.name}; the expected results are not rounded.")
    if any(Trait.RANDOM in model.ops[index].traits for index in part.ops):
        notes.append("It holds a random op, so an engine will give other results.")
    blocks: list[Block] = [f"Wrote {size_text(case, model)} to {path}.", *tensor_table(case), *notes]
    return Report(blocks, case_data(case, path) | {"ops": ops_data(model, part)})


def op_count(model: Model) -> int:
    return sum(not op.declares for op in model.ops)


def size_text(case: CutCase, whole: Model) -> str:
    size = show_bytes(len(case.model.contents or b""))
    return f"{op_count(case.model):,} of {plural(op_count(whole), 'op')} ({case.model.path.name}, {size})"


def tensor_table(case: CutCase) -> list[Block]:
    """The cut's inputs and outputs. Each gets at most half of the rows."""
    rows = [
        [
            Row((f"  {file}", case.model.labels[index], show_shape(value.shape), value.dtype.name))
            for index, value in values.items()
        ]
        for file, values in ((INPUTS, case.inputs), (EXPECTED, case.expected))
    ]
    shown = [row for side in rows for row in side[: MAX_TENSORS // 2]]
    more = sum(map(len, rows)) - len(shown)
    return [Table(("",) * 4, shown), *[Line(f"  … and {more:,} more", "note")] * bool(more)]


def case_data(case: CutCase, path: Path) -> dict[str, Any]:
    def described(values: Mapping[int, Value]) -> list[dict[str, Any]]:
        return [
            {"name": case.model.labels[index], "shape": value.shape, "dtype": value.dtype.name, "layout": value.layout}
            for index, value in values.items()
        ]

    model = path / case.model.path.name
    return {
        "path": str(path),
        "model": str(model),
        "inputs": described(case.inputs),
        "outputs": described(case.expected),
    }


def ops_data(model: Model, part: Part) -> list[dict[str, Any]]:
    """The ops by their numbers and names in the whole model."""
    return [
        {"index": index, "name": model.ops[index].name, "type": model.ops[index].type}
        for index in part.computing_ops(model)
    ]
