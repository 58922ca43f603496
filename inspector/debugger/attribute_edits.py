"""From the text of `set OP.ATTRIBUTE = VALUE` to the changed ops."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inspector.debugger.core import Debugger
from inspector.debugger.edits import AttributeEdit
from inspector.debugger.expressions import Expression
from inspector.quoting import unquoted
from runtime.call import ControlFlow, ValueOf, run_op
from runtime.errors import NotKnownYet, RunError, UsageError
from runtime.formats.flat import EnumWord
from runtime.formats.registry import FORMATS
from runtime.metrics import is_numeric
from runtime.model import Model, Op
from runtime.primitives.core import shapes_only
from runtime.text import plural, show_number
from runtime.value import Value, show_shape

MAX_ITEMS = 4096  # of a list
MAX_LISTED = 24  # names of attributes in a message
_TARGET = re.compile(r"(`[^`]*`|.+?)\.([A-Za-z_][\w .]*?)\s*(\[.*\])?")
_NEXT_ASSIGNMENT = re.compile(r",\s*([A-Za-z_][\w .]*?)\s*=(?!=)")
_TRUTH = {"yes": True, "true": True, "on": True, "1": True, "no": False, "false": False, "off": False, "0": False}
# `stride` stands for strideY and strideX, as it does in the Op pane. These are the suffixes, without underscores.
_AXIS_SUFFIXES = (("y", "x"), ("h", "w"), ("height", "width"), ("hfactor", "wfactor"))


def attribute_edit(debugger: Debugger, target: str, source: str) -> AttributeEdit | None:
    """The edit, checked but not yet made; None if the target is a tensor, or begins with no op's name."""
    model = debugger.model
    found = _ops_and_attribute(model, target.strip())
    if found is None:
        return None
    ops, first = found
    first_value, *others = _NEXT_ASSIGNMENT.split(source)
    assignments = [(first, first_value), *zip(others[::2], others[1::2], strict=True)]
    editable = [op for op in ops if not op.declares and not op.subgraphs]
    if not editable:
        raise UsageError(f"The attributes of {ops[0].title} cannot be set, since it does not compute anything itself.")
    chosen = [op for op in editable if _keys(_known(model, op), first.partition(".")[0])]
    if not chosen and len(editable) > 1:
        names = list(dict.fromkeys(name for op in editable for name in _known(model, op)))
        listed = ", ".join(names[:MAX_LISTED]) + " and more" * (len(names) > MAX_LISTED) or "none"
        raise UsageError(f"None of these {len(editable):,} ops has an attribute {first!r}. They have {listed}.")
    after = {op.index: _changed(debugger, op, assignments) for op in chosen or editable}
    for op in after.values():
        _check_it_runs(debugger, op)
    return AttributeEdit({index: model.ops[index] for index in after}, after, f"{target.strip()} = {source.strip()}")


def changes_in_words(edit: AttributeEdit) -> str:
    before, after = next(iter(edit.before.values())), next(iter(edit.after.values()))
    changes = ", ".join(_differences(before.attrs, after.attrs)) or "attributes to what they were"
    others = f" and {plural(len(edit.after) - 1, 'more op')}" * (len(edit.after) > 1)
    return f"In {after.title}{others}, set {changes}."


def effect_in_words(debugger: Debugger, edit: AttributeEdit) -> str:
    """What the edit does to the first of its ops that has run; empty if none has. It is refused if that op fails."""
    history, model, precision = debugger.history, debugger.model, debugger.job.precision
    reached = ((time, each.op) for time, each in enumerate(history.moments) if each.op and each.op.index in edit.after)
    time, op = next(reached, (0, None))
    if op is None or not op.writes:
        return ""
    value_of = partial(history.stepper.lookup, history.state(time))
    try:
        old = run_op(model, edit.before[op.index], value_of, precision).get(op.writes[0])
    except (RunError, ControlFlow, NotKnownYet):
        return ""
    try:
        new = run_op(model, edit.after[op.index], value_of, precision).get(op.writes[0])
    except RunError as error:
        raise _refusal(error) from error
    if old is None or new is None or not (is_numeric(old) and is_numeric(new)):
        return ""
    subject = "Its result" if len(edit.after) == 1 else f"The result of #{op.index}"
    if old.shape != new.shape:
        return f"{subject} was {show_shape(old.shape)}, and is now {show_shape(new.shape)}."
    if np.array_equal(old.real, new.real, equal_nan=True):
        return f"{subject} stays the same on this input."
    with np.errstate(all="ignore"):
        change = np.abs(np.subtract(old.real, new.real, dtype=np.float64))[old.real != new.real].max()
    return f"{subject} changes by up to {show_number(float(change), 3)}."


def _ops_and_attribute(model: Model, target: str) -> tuple[tuple[Op, ...], str] | None:
    """Names hold dots too, so the longest beginning that names ops counts."""
    whole = _TARGET.fullmatch(target)
    if whole is None or {unquoted(target), target.partition("[")[0].strip()} & model.tensor_by_label.keys():
        return None
    name = target[: whole.end(2)]
    for dot in [at for at, char in enumerate(name) if char == "."][:-4:-1]:
        try:
            ops = model.find_ops(unquoted(name[:dot]))
        except UsageError:
            continue
        if whole[3]:
            raise UsageError(f"There is no tensor named {name!r}. An attribute is set whole, as in {name} = [1, 1].")
        return ops, name[dot + 1 :]
    if target.startswith(("#", "`")) and not whole[3]:  # It can only have been meant as an op.
        model.find_ops(unquoted(whole[1]))
    return None


def _known(model: Model, op: Op) -> dict[str, Any]:
    """The op's attributes, and those that the file leaves out. Each value gives the type."""
    optional = FORMATS[model.format].optional_attributes(op)
    known = dict(optional) | {name: value for name, value in op.attrs.items() if value != () or name not in optional}
    return {name: value for name, value in known.items() if name not in op.weights}


def _plain(name: str) -> str:
    return re.sub(r"[\s_]", "", name).lower()


def _keys(known: Mapping[str, Any], name: str) -> list[str]:
    """The attribute of this name in any spelling, or else the two for height and width."""
    by_plain, wanted = {_plain(key): key for key in known}, _plain(name)
    if name in known or wanted in by_plain:
        return [name if name in known else by_plain[wanted]]
    pairs = ([wanted + suffix for suffix in suffixes] for suffixes in _AXIS_SUFFIXES)
    return next(([by_plain[each] for each in pair] for pair in pairs if by_plain.keys() >= set(pair)), [])


def _changed(debugger: Debugger, op: Op, assignments: list[tuple[str, str]]) -> Op:
    attrs, known = dict(op.attrs), _known(debugger.model, op)
    for name, text in assignments:
        attrs |= _assigned(debugger, op, known | attrs, name, text.strip())
    words = (attrs[name] for name, old in op.attrs.items() if op.variant and old == op.variant)
    edited = replace(op, attrs=attrs, variant=str(next(words, op.variant)))
    return replace(edited, variant=FORMATS[debugger.model.format].variant(edited))


def _assigned(debugger: Debugger, op: Op, known: Mapping[str, Any], path: str, text: str) -> dict[str, Any]:
    name, _, inner = path.partition(".")
    keys = _keys(known, name)
    if not keys:
        weights = f" Its weights are tensors: {', '.join(debugger.model.labels[i] for i in op.weights.values())}."
        listed = f"It has {', '.join(known)}." if known else "It has none."
        raise UsageError(f"{op.title} has no attribute {name!r}. {listed}{weights * bool(op.weights)}")
    old = known[keys[0]]
    if isinstance(old, Mapping) and inner:
        return {keys[0]: {**old, **_assigned(debugger, op, old, inner, text)}}
    if isinstance(old, tuple) and any(isinstance(each, Mapping | tuple) for each in old):
        raise UsageError(f"The attribute {name} of {op.title} is a list of tables or lists, which cannot be set.")
    try:
        if len(keys) == 1 and not inner:
            return {keys[0]: _parsed(debugger, old, text)}
        sizes = _parsed(debugger, (old,), text)
        if inner or len(sizes) not in (1, 2):
            raise ValueError("one number, or two for height and width" if not inner else "a value, and has no parts")
    except ValueError as error:
        raise UsageError(f"The attribute {name} of {op.title} takes {error}, not {text!r}.") from None
    return {keys[0]: sizes[0], keys[1]: sizes[-1]}


def _parsed(debugger: Debugger, like: Any, text: str) -> Any:
    """A value of the same type as `like`. The ValueError says what that type is."""
    word = unquoted(text)
    if not text:
        raise ValueError("a value")
    if isinstance(like, bool):
        if word.lower() not in _TRUTH:
            raise ValueError("yes or no")
        return _TRUTH[word.lower()]
    if isinstance(like, EnumWord):
        if (choice := next((each for each in like.choices if _plain(each) == _plain(word)), None)) is None:
            raise ValueError(f"one of {', '.join(like.choices)}")
        chosen = EnumWord(choice)
        chosen.choices = like.choices
        return chosen
    if isinstance(like, str):
        if not re.fullmatch(r"[A-Za-z_][\w.+-]*", word):
            raise ValueError("a word" + f" such as {like}" * bool(like))
        return word
    if isinstance(like, tuple):
        inside = text.strip("[]() ")
        items = (
            re.split(r"\s*,\s*" if "," in inside else r"\s+|(?<=\d)[x×](?=\d)", inside.rstrip(",")) if inside else []
        )
        if len(items) > MAX_ITEMS:
            raise ValueError(f"at most {MAX_ITEMS:,} items")
        try:
            return tuple(_parsed(debugger, like[0] if like else 0, item) for item in items)
        except ValueError as error:
            raise ValueError(f"a list in which each item is {error}") from None
    if isinstance(like, int | float):
        return _number(debugger, word, whole=isinstance(like, int))
    raise ValueError("one field at a time, as in OP.TABLE.FIELD")


def _number(debugger: Debugger, text: str, *, whole: bool) -> float:
    wanted = ValueError("a whole number" if whole else "a number")
    if whole and text.lower() in _TRUTH:  # ONNX stores truth as 0 or 1.
        return int(_TRUTH[text.lower()])
    try:
        result = Expression(debugger.model, text).evaluate(debugger.read)
    except UsageError:
        raise wanted from None
    if result.ndim or result.dtype.kind not in "iuf" or np.isnan(result):
        raise wanted
    number = result.item()
    if whole and not (abs(number) < 1 << 63 and number == int(number)):
        raise wanted
    return int(number) if whole else float(number)


def _check_it_runs(debugger: Debugger, op: Op) -> None:
    """An edit is refused if it breaks an op that worked. One that already failed may need several edits."""
    shapes = debugger.analysis.shapes

    def value_of(tensor: int) -> Value | None:
        return debugger.history.peek(tensor, debugger.time) or shapes.get(tensor)

    if (error := _failure(debugger.model, op, value_of)) and not _failure(
        debugger.model, debugger.model.ops[op.index], value_of
    ):
        raise _refusal(error)


def _refusal(error: RunError) -> UsageError:
    return UsageError(f"Nothing was changed, since the op would then fail. {error}")


def _failure(model: Model, op: Op, value_of: ValueOf) -> RunError | None:
    try:
        with suppress(ControlFlow, NotKnownYet), shapes_only():
            run_op(model, op, value_of)
    except RunError as error:
        return error
    return None


def _differences(before: Mapping[str, Any], after: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in after.items():
        if isinstance(value, Mapping):
            yield from _differences(before[name], value, f"{prefix}{name}.")
        elif name not in before or before[name] != value:
            old = _shown(before[name]) if name in before else "not given"
            yield f"{prefix}{name} to {_shown(value)} (it was {old})"


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return show_number(value, 6) if isinstance(value, float) else str(value)
