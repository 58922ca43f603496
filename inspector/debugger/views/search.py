"""Finding modules and ops by name, module, type, glob, shape or source line."""

import fnmatch
import re
from collections.abc import Callable, Sequence

from inspector.debugger.core import Debugger
from inspector.debugger.stop_places import module_target
from runtime.display.rows import SearchHit
from runtime.display.target import Target
from runtime.graph.location import file_name
from runtime.model import Op
from runtime.patterns import is_glob
from runtime.text import plural
from runtime.value import show_shape

_SHAPE = re.compile(r"[\[(]?([\d*?]+(?:[x×,][\d*?]*)+)[\])]?")


class SearchIndex:
    """Its entries are the modules, then the inputs that no op declares, then the ops."""

    def __init__(self, debugger: Debugger) -> None:
        self.model = model = debugger.model
        self.analysis = debugger.known_analysis
        self._modules = [(".".join(scope), ops) for scope, ops in model.modules.items() if len(ops) > 1]
        self._inputs = [tensor for graph in model.graphs for tensor in graph.inputs if tensor not in model.producer]
        constant, first_op = debugger.constant_tensors, len(self._modules) + len(self._inputs)
        self._constant = {first_op + op.index for op in model.ops if constant.issuperset(op.writes)}
        # A match in the module or the type counts for more than one in a name, which is often only a number.
        self._primary = [name.lower() for name, _ in self._modules] + ["input"] * len(self._inputs)
        self._primary += [f"{'.'.join(model.scopes[op.index])}\n{op.type}\n{op.variant}".lower() for op in model.ops]
        rest = [""] * len(self._modules) + [self._about_tensor(tensor) for tensor in self._inputs]
        rest += map(self._about_op, model.ops)
        self._texts = [f"\n{primary}\n{more.lower()}\n" for primary, more in zip(self._primary, rest, strict=True)]

    def search(self, text: str) -> Sequence[int]:
        """The entries that match every word: whole names first, then matches by module and type, and constants last."""
        words = re.sub(r"(?<=\d,) (?=\d)", "", text.lower()).split()
        tests = [_test_for(word) for word in words]
        texts, found = self._texts, list(range(len(self._texts))) if words else []
        for word, test in zip(words, tests, strict=True):
            # Every match holds the word's longest run of letters or digits, and `in` is much quicker than the test.
            piece = max(re.findall(r"\d+|[a-wyz]+", word.partition("[")[0]), key=len, default="")
            found = [entry for entry in found if piece in texts[entry] and test(texts[entry])]
        whole = f"\n{text.strip().lower()}\n"

        def rank(entry: int) -> int:
            if entry < len(self._modules):
                return 0 if whole in self._texts[entry] else 2
            if texts[entry].find(whole, 1) >= 0:  # past the op's module, which is its first field
                return 1
            if entry in self._constant:
                return 5
            return 3 if all(test(self._primary[entry]) for test in tests) else 4

        return sorted(found, key=rank)

    def hit(self, entry: int) -> SearchHit:
        model = self.model
        if entry < len(self._modules):
            name, ops = self._modules[entry]
            target = module_target(model, name, ops)
            return SearchHit(target, "", "module", name, plural(len(ops), "op"), self._shape(target.tensor))
        if (place := entry - len(self._modules)) < len(self._inputs):
            given = self._inputs[place]
            return SearchHit(Target(None, given), "", "input", "", model.labels[given], self._shape(given))
        found = model.ops[place - len(self._inputs)]
        kind, module = f"{found.type} {found.variant}".strip(), ".".join(model.scopes[found.index])
        tensor = next(iter(found.writes), None)
        name = found.name if tensor is None else model.labels[tensor]
        return SearchHit(Target(found.index), str(found.index), kind, module, name, self._shape(tensor))

    def _about_op(self, op: Op) -> str:
        line = f"{file_name(op.source)}:{op.source.line}" if op.source else ""
        return "\n".join((f"#{op.index}", op.name, line, *map(self._about_tensor, op.writes)))

    def _about_tensor(self, tensor: int) -> str:
        return f"%{tensor}\n{self.model.labels[tensor]}\n{self._shape(tensor)}"

    def _shape(self, tensor: int | None) -> str:
        value = self.analysis.shapes.get(tensor) if self.analysis and tensor is not None else None
        return show_shape(value.shape) if value else ""


def _test_for(word: str) -> Callable[[str], object]:
    """A word is found anywhere in a field, but not as a part of a longer number. A glob must fit a field's end."""
    spellings = {word, word.replace("/", ".").strip(".") or word}
    if shape := _SHAPE.fullmatch(word):
        word = shape[1]
        spellings = {word, re.sub("[x,]", "×", word)}
    if len(spellings) == 1 and not (is_glob(word) or word[0].isdigit() or word[-1].isdigit()):
        return lambda text: word in text

    def pattern(text: str) -> str:
        before = r"(?<![\d#%])" if text[0].isdigit() else ""
        return before + re.escape(text) + (r"(?!\d)" if text[-1].isdigit() else "")

    anywhere = re.compile("|".join(map(pattern, spellings))).search
    if not is_glob(word):
        return anywhere
    globs = (fnmatch.translate(start + each) for each in spellings for start in ("", "*[./]"))
    fits = re.compile("|".join(globs)).match
    return lambda text: anywhere(text) or any(map(fits, text.split("\n")))
