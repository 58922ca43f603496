"""A small safe subset of Python over tensors. The text is parsed and its tree walked; nothing is ever executed."""

import ast
import re
import warnings
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from inspector.debugger.functions import ATTRIBUTES, CONSTANTS, FUNCTIONS, OPERATORS, TopK, subscript
from runtime.errors import ShapeError, UsageError, unknown_name
from runtime.model import Model
from runtime.primitives.core import checked_size, widened
from runtime.value import Array, Opaque, Value

MAX_LENGTH = 100_000
MAX_DEPTH = 100

# A name in backticks, a variable, an op's number, or a tensor's number where % cannot be the remainder.
_REFERENCE = re.compile(r"`([^`]*)`|(\$\w+|#\d+)|(?<![\w)\]`])(?<![\w)\]`] )(%\d+)")
_VARIABLE = re.compile(r"\$(out|in\d{0,4}|scores|probabilities)")


class Expression:
    def __init__(self, model: Model, text: str) -> None:
        self.model = model
        self.text = text.strip()
        self.tensors: set[int] = set()
        self.variables: set[str] = set()  # $out, $in, $in1, $scores, ...
        self._written: dict[str, str] = {}  # what each placeholder stands for
        self._references: dict[ast.AST, int | str] = {}
        self._tree = self._parse()
        self._resolve(self._tree, 0)

    @property
    def tensor(self) -> int | None:
        """The tensor, if the expression is nothing more than its name."""
        reference = self._references.get(self._tree)
        return reference if isinstance(reference, int) else None

    def evaluate(self, read: Callable[[int], Value], variables: Mapping[str, Value] | None = None) -> Array:
        return self._guarded(self._tree, read, variables or {}, np.asarray)

    def result(self, read: Callable[[int], Value], variables: Mapping[str, Value]) -> Array | TopK:
        """As `evaluate`, but for `print`, which can also show what `topk` gives."""
        found: Array | TopK = self._guarded(
            self._tree, read, variables, lambda each: each if isinstance(each, TopK) else np.asarray(each)
        )
        return found

    def place(self, read: Callable[[int], Value]) -> tuple[int, Any]:
        """For `TENSOR` or `TENSOR[index]`, the tensor and the index, which is None for the whole."""
        if self.tensor is not None:
            return self.tensor, None
        if isinstance(self._tree, ast.Subscript) and isinstance(found := self._references.get(self._tree.value), int):
            return found, self._guarded(self._tree.slice, read, {}, lambda index: index)
        raise UsageError(f"{self.text!r} is neither a tensor nor a part of one, such as x[0, 1].")

    def _parse(self) -> ast.expr:
        if not self.text or len(self.text) > MAX_LENGTH:
            raise UsageError(f"An expression of 1 to {MAX_LENGTH:,} characters is needed, such as x[0, :3] or max(x).")

        def placeholder(name: str) -> str:
            self._written[key := f"__{len(self._written)}__"] = name
            return f" {key} "

        # A name that is no identifier needs no backticks when it stands alone or before an index.
        head = next((each for each in (self.text, self.text.rpartition("[")[0]) if self._is_name(each)), "")
        rest = _REFERENCE.sub(lambda found: placeholder(found[found.lastindex or 0]), self.text[len(head) :])
        rest = rest.replace("&&", " and ").replace("||", " or ")
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(((placeholder(head) if head else "") + rest).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            hint = "`set` assigns, and == compares" if " = " in rest else "Put unusual names in `backticks`"
            raise UsageError(f"{self.text!r} is not an expression. {hint}.") from None

    def _is_name(self, text: str) -> bool:
        return text in self.model.tensor_by_label or (bool(text) and any(op.name == text for op in self.model.ops))

    def _resolve(self, node: ast.AST, depth: int) -> None:
        """Find each tensor now, so that a mistyped name is reported before the run."""
        if depth > MAX_DEPTH:
            raise UsageError(f"The expression nests more than {MAX_DEPTH} deep.")
        name = _dotted(node)
        if name and (isinstance(node, ast.Name) or name in self.model.tensor_by_label or _names_nothing_else(name)):
            self._refer(node, self._written.get(name, name))
            return
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call):
            children = [*_receiver(node), *node.args, *node.keywords]
        elif name and name.startswith("np."):
            children = []
        for child in children:
            self._resolve(child, depth + 1)

    def _refer(self, node: ast.AST, name: str) -> None:
        if _VARIABLE.fullmatch(name):
            self.variables.add(name)
            self._references[node] = name
        elif name not in CONSTANTS or name in self.model.tensor_by_label:
            self.tensors.add(tensor := self.model.find_tensor(name))
            self._references[node] = tensor

    def _guarded(
        self, tree: ast.AST, read: Callable[[int], Value], variables: Mapping[str, Value], finish: Callable[[Any], Any]
    ) -> Any:
        def value(node: ast.AST) -> Value:
            reference = self._references[node]
            if isinstance(reference, str) and reference not in variables:
                hint = " The next op is not a fused attention op." * (not reference.startswith(("$in", "$out")))
                raise UsageError(f"{reference} has no value here.{hint}")
            found = variables[reference] if isinstance(reference, str) else read(reference)
            if isinstance(found, Opaque):
                raise UsageError(f"{self.text!r} uses a value that is not an array.")
            return found

        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                return finish(_Evaluation(self._references, value).of(tree))
        except (ArithmeticError, IndexError, MemoryError, ShapeError, TypeError, ValueError) as error:
            cause = str(error).split("<lambda>() ")[-1].strip().rstrip(".") or "there is not enough memory"
            raise UsageError(f"Cannot evaluate {self.text!r}: {cause}.") from error


class _Evaluation:
    def __init__(self, references: Mapping[ast.AST, int | str], value: Callable[[ast.AST], Value]) -> None:
        self.references = references
        self.value = value

    def of(self, node: ast.AST | None) -> Any:
        if node is not None and node in self.references:
            return _widened_for_arithmetic(self.value(node).array)
        match node:
            case None:
                return None
            case ast.Constant(value=int(number)) if abs(number) >= 1 << 63:
                return float(number)
            case ast.Constant(value=constant) if not isinstance(constant, str | bytes | complex):
                return constant
            case ast.Name(id=name) | ast.Attribute(value=ast.Name(id="np"), attr=name) if name in CONSTANTS:
                return CONSTANTS[name]
            case ast.Tuple(elts=items):
                return _stackable(tuple(map(self.of, items)))
            case ast.List(elts=items):
                return np.array(_stackable(tuple(map(self.of, items))))
            case ast.Slice(lower=start, upper=stop, step=step):
                return slice(self.of(start), self.of(stop), self.of(step))
            case ast.Subscript(value=source, slice=index):
                return subscript(np.asarray(self.of(source)), self.of(index))
            case ast.Attribute(value=source, attr="real") if source in self.references:
                return _widened_for_arithmetic(self.value(source).real)
            case ast.Attribute(value=source, attr=name) if name in ATTRIBUTES:
                return ATTRIBUTES[name](self.of(source))
            case ast.UnaryOp(op=op, operand=operand):
                return _python_number(OPERATORS[type(op)](self.of(operand)))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                return _python_number(OPERATORS[type(op)](self.of(left), self.of(right)))
            case ast.BoolOp(op=op, values=parts):
                return reduce(OPERATORS[type(op)], map(self.of, parts))
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(op) in OPERATORS for op in ops):
                pairs = zip(ops, pairwise(map(self.of, (left, *rest))), strict=True)
                return reduce(OPERATORS[ast.And], (OPERATORS[type(op)](*pair) for op, pair in pairs))
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                if name not in FUNCTIONS:
                    raise unknown_name("function", name, FUNCTIONS)
                named = {str(each.arg): self.of(each.value) for each in node.keywords}
                return FUNCTIONS[name](*map(self.of, (*_receiver(node), *node.args)), **named)
        raise TypeError(f"{getattr(node, 'attr', type(node).__name__)} is not part of the language; see `help print`")


def _dotted(node: ast.AST) -> str | None:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else None


def _names_nothing_else(dotted: str) -> bool:
    """Whether it cannot be an attribute of something, such as `x.shape` or `np.inf`."""
    return not dotted.startswith("np.") and dotted.rpartition(".")[2] not in (*ATTRIBUTES, "real")


def _receiver(call: ast.Call) -> list[ast.expr]:
    """`x.max()` is `max(x)`, and so is `np.max(x)`."""
    return [call.func.value] if isinstance(call.func, ast.Attribute) and _dotted(call.func.value) != "np" else []


def _stackable(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """A list or tuple can name one large tensor many times over, and NumPy would copy it each time."""

    def size(part: Any) -> int:
        return sum(map(size, part)) if isinstance(part, tuple) else np.size(part)

    checked_size((size(parts),))
    return parts


def _widened_for_arithmetic(array: Array) -> Array:
    """Arithmetic on narrow types would wrap or overflow, and show a wrong number."""
    return array.astype(np.int64) if array.dtype.kind in "iu" and array.itemsize < 8 else widened(array)


def _python_number(result: Any) -> Any:
    """A computed number stays a Python one, which does not widen the tensor that it meets."""
    return result.item() if isinstance(result, np.int64 | np.float64) else result
