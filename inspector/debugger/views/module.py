"""One module in sum: its size, the ops that it is made of, and the tensors that enter and leave it."""

from collections import Counter
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from inspector.analysis.auxiliary_ops import Auxiliary
from inspector.analysis.costs import parameter_count
from inspector.debugger.static_analysis import OpNotes
from runtime.display.target import SelectedModule
from runtime.model import Model
from runtime.text import plural, show_count

MAX_KINDS = 24
_CARRY_DATA = (None, Auxiliary.QDQ, Auxiliary.INPUT)  # the results of the other auxiliary ops are constants


@dataclass(frozen=True, slots=True)
class ModuleSummary:
    sizes: str
    kinds: tuple[tuple[str, int], ...]  # of its ops, with their counts
    inputs: tuple[int, ...]
    results: tuple[int, ...]  # the last one first
    unsupported: tuple[int, ...]
    ops: frozenset[int]


# It takes a pass over the module's ops, which a cursor that moves to and fro should not repeat.
_SUMMARIES: WeakKeyDictionary[OpNotes, dict[str, ModuleSummary]] = WeakKeyDictionary()


def module_summary(model: Model, notes: OpNotes | None, module: SelectedModule) -> ModuleSummary:
    known = _SUMMARIES.setdefault(notes, {}) if notes else {}
    if module.name not in known:
        known[module.name] = _summarise(model, notes or OpNotes({}, {}, {}), module)
    return known[module.name]


def _summarise(model: Model, notes: OpNotes, module: SelectedModule) -> ModuleSummary:
    inside, auxiliary = frozenset(module.ops), notes.auxiliary
    ops = [model.ops[index] for index in module.ops]
    working = [op for op in ops if not op.declares and op.index not in auxiliary]
    inputs = (
        tensor
        for tensor in dict.fromkeys(tensor for op in working for tensor in op.reads)
        if (source := model.producer.get(tensor, -1)) not in inside
        if model.tensors[tensor].data is None and auxiliary.get(source) in _CARRY_DATA
    )
    results = (t for t in reversed(model.results_of(module.ops)) if auxiliary.get(model.producer[t]) in _CARRY_DATA)
    sizes = [plural(len(ops), "op"), f"{show_count(parameter_count(model, module.ops))} parameters"]
    sizes += [f"{show_count(sum(notes.flops.get(index, 0) for index in module.ops))} FLOPs"] * bool(notes.flops)
    kinds = Counter(f"{op.type} {op.variant}".strip() for op in working).most_common(MAX_KINDS)
    kinds += Counter(str(auxiliary[index]) for index in module.ops if index in auxiliary).most_common()
    unsupported = tuple(op.index for op in ops if not op.supported)
    return ModuleSummary(", ".join(sizes), tuple(kinds), tuple(inputs), tuple(results), unsupported, inside)
