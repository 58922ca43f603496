"""Arrays under names of the user's choosing: the model's tensors or ops, or the modules of forward hooks."""

import re
from collections.abc import Mapping

from inspector.references.base import Claim, Trust
from inspector.references.dumps.entry import DumpEntry
from runtime.model import Model
from runtime.value import Array, Value


def read(arrays: Mapping[str, Array], model: Model) -> list[DumpEntry]:
    of_this_model = all(name in model.tensor_by_label for name in arrays)
    names = _Names(model)
    return [
        DumpEntry(name, Value.of(array), Claim(names.tensor(name), Trust.CERTAIN if of_this_model else Trust.NAMED))
        for name, array in arrays.items()
    ]


class _Names:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._by_op = {op.name: op.writes[0] for op in model.ops if op.writes}
        # A hook sees what its module returns, which is the result of the last op in it.
        self._by_module: dict[str, int] = {}
        for op in model.ops_of(model.entry):
            if op.writes and not op.declares:
                modules = (".".join(op.scope[: depth + 1]) for depth in range(len(op.scope)))
                self._by_module |= dict.fromkeys(modules, op.writes[0])
        # An exporter's wrapper puts a name of its own in front of every module.
        self._by_inner_module: dict[str, int | None] = {}
        for module, tensor in self._by_module.items():
            inner = module.partition(".")[2]
            self._by_inner_module[inner] = None if inner in self._by_inner_module else tensor

    def tensor(self, name: str) -> int | None:
        module = re.sub(r"[/.]+", ".", name).strip(".")
        tables = [(self._model.tensor_by_label, name), (self._by_op, name), (self._by_module, module)]
        return next((table[key] for table, key in tables if key in table), self._by_inner_module.get(module))
