"""Which outputs of one run become inputs of the next."""

import re
from collections.abc import Sequence

from inspector.inputs.assignment import find_input, names_of
from inspector.inputs.conversion import Slot
from inspector.inputs.llm_files import head_size
from runtime.errors import UsageError, unknown_name
from runtime.model import Model, Tensor
from runtime.text import listed
from runtime.value import Shape, show_shape

AUTO, NONE = "auto", "none"

_CACHE = re.compile(
    r"past_?(key|value|kv)|(^|[^a-z])past([^a-z]|$)|(kv|key|value|k|v)_?cache|cache_?[kv]", re.IGNORECASE
)
_STATE = re.compile(r"state|cache|past|hidden|cell|mem|carry|^(in_?)?[hc][\d_]*(in)?$", re.IGNORECASE)
# The words that tell the old state from the new one. What is left of two names must be the same.
_DIRECTION = re.compile(r"past_key_values|past|present|prev(ious)?|next|new|updated|init(ial)?|(in|out)(put)?s?")


def carried_pairs(model: Model, typed: Sequence[str], *, usual: bool = False) -> dict[int, int]:
    """The output that feeds each carried input, from what was typed after --carry. `usual` implies auto."""
    if NONE in typed:
        if len(typed) > 1:
            raise UsageError("--carry none does not go with another --carry.")
        return {}
    pairs: dict[int, int] = {}
    for text in (text for text in typed if text != AUTO):
        for target, output in _named_pairs(model, text).items():
            if pairs.setdefault(target, output) != output:
                raise UsageError(f"--carry feeds input {model.labels[target]!r} from two outputs.")
            if not _fits(model.tensors[output], model.tensors[target]):
                output_words, input_words = (_described(model, index) for index in (output, target))
                raise UsageError(f"--carry cannot feed the output {output_words} into the input {input_words}.")
    if AUTO in typed or usual:
        pairs = {
            target: output for target, output in usual_pairs(model).items() if output not in pairs.values()
        } | pairs
    if AUTO in typed and not pairs and not has_variables(model):
        inputs, outputs = (listed([model.labels[index] for index in ends]) for ends in (model.inputs, model.outputs))
        raise UsageError(
            f"--carry auto finds no state among the inputs ({inputs}) and the outputs ({outputs}). "
            "Name the pair, as in --carry OUTPUT=INPUT."
        )
    return pairs


def usual_pairs(model: Model) -> dict[int, int]:
    """Pairs such as present.0.key and past_key_values.0.key, state_out and state_in, stateN and state, or hn and h0."""
    pairs: dict[int, int] = {}
    states = [index for index in model.inputs if any(map(_STATE.search, names_of(model, index)))]
    for stems in (_stems, _stems_without_step):
        outputs: dict[str, set[int]] = {}
        for output in set(model.outputs) - set(pairs.values()):
            for stem in stems(model, output):
                outputs.setdefault(stem, set()).add(output)
        for target in (index for index in states if index not in pairs):
            found = {output for stem in stems(model, target) for output in outputs.get(stem, ())} - set(pairs.values())
            if len(fitting := [each for each in found if _fits(model.tensors[each], model.tensors[target])]) == 1:
                pairs[target] = fitting[0]
    return pairs


def has_variables(model: Model) -> bool:
    """Whether the model keeps state of its own from one run to the next."""
    return any(tensor.variable for tensor in model.tensors)


def is_cache(tensor: Tensor) -> bool:
    """Whether an input holds the keys or values of earlier tokens. An encoder's do not grow, so they do not count."""
    names = (name for name in (tensor.name, *tensor.aliases) if not re.search("encoder|cross", name))
    return len(tensor.shape or ()) > 2 and any(map(_CACHE.search, names))


def growing_axis(tensor: Tensor, output: Tensor | None = None) -> int | None:
    """The free axis along which a state grows from run to run, if it does."""
    names = dict(enumerate(name or "" for name in tensor.dim_names))
    free = [axis for axis, size in enumerate(tensor.shape or ()) if size is None and not _is_batch(tensor, axis)]
    if is_cache(tensor):
        named = [axis for axis in free if re.search("past|seq|len", names.get(axis, ""), re.IGNORECASE)]
        return max(named or free, default=None)
    sums = [axis for axis, name in enumerate(output.dim_names if output else ()) if "+" in (name or "")]
    return next((axis for axis in free if axis in sums), None)


def initial_shape(model: Model, index: int, slot: Slot, output: int | None, batch: int) -> Shape:
    """The shape of a state before the first run. An axis that grows starts empty."""
    if slot.shape is None:
        raise UsageError(f"The file gives no shape for the state {slot.name!r}. Give --shape {slot.name}=1x8, or -i.")
    tensor = model.tensors[index]
    growing = growing_axis(tensor, None if output is None else model.tensors[output])

    def size(axis: int) -> int:
        if axis == growing:
            return 0
        if not is_cache(tensor) or axis != len(slot.shape or ()) - 1:
            return batch
        if (width := head_size(model.path)) is None:
            name = tensor.dim_names[axis] if tensor.dim_names else None
            example = f"{name}=64" if name else f"{slot.name}=1x8x0x64"
            raise UsageError(
                f"The file does not give the head size of {slot.name!r}. Give it, as in --shape {example}."
            )
        return width

    return tuple(size(axis) if each is None else each for axis, each in enumerate(slot.shape))


def _is_batch(tensor: Tensor, axis: int) -> bool:
    name = tensor.dim_names[axis] if axis < len(tensor.dim_names) else None
    return "batch" in name.lower() if name else axis == 0


def _named_pairs(model: Model, text: str) -> dict[int, int]:
    """In OUTPUT=INPUT, each * on the right stands for what the * in the same place on the left has matched."""
    outputs = {name: index for index in model.outputs for name in names_of(model, index)}
    left = max((name for name in outputs if text.startswith(f"{name}=")), key=len, default=text.partition("=")[0])
    right = text[len(left) + 1 :]
    if not (left and right):
        raise UsageError(f"--carry takes OUTPUT=INPUT, auto or none, and not {text!r}.")
    if left in outputs:
        return {find_input(model, right): outputs[left]}
    if "*" not in left:
        raise unknown_name("output", left, (model.labels[index] for index in model.outputs))
    if left.count("*") != right.count("*"):
        raise UsageError(f"--carry {text} needs as many * on the right as on the left.")
    pattern, (start, *rest) = re.compile("(.*)".join(map(re.escape, left.split("*")))), right.split("*")
    pairs = {}
    for output in model.outputs:
        if found := next(filter(None, map(pattern.fullmatch, names_of(model, output)[:-1])), None):
            name = start + "".join(matched + fixed for matched, fixed in zip(found.groups(), rest, strict=True))
            pairs[find_input(model, name)] = output
    if not pairs:
        names = listed([model.labels[index] for index in model.outputs])
        raise UsageError(f"No output matches {left!r} in --carry. The outputs are {names}.")
    return pairs


def _stems(model: Model, index: int) -> set[str]:
    words = (re.findall(r"past_key_values|[a-z]+|\d+", name.lower()) for name in names_of(model, index)[:-1])
    return {" ".join(word for word in each if not _DIRECTION.fullmatch(word)) for each in words}


def _stems_without_step(model: Model, index: int) -> set[str]:
    """The stems of a state's name without the mark of its time step: 0 on an input, and n or 1 on an output."""
    step = r" 0$" if index in model.inputs else r" ?n$| 1$"
    return {re.sub(step, "", stem) for stem in _stems(model, index)}


def _fits(output: Tensor, target: Tensor) -> bool:
    if output.dtype is not None and target.dtype is not None and output.dtype != target.dtype:
        return bool(output.quant or target.quant)
    if not output.shape or not target.shape:
        return True
    sizes = zip(output.shape, target.shape, strict=False)
    return len(output.shape) == len(target.shape) and all(None in pair or pair[0] == pair[1] for pair in sizes)


def _described(model: Model, index: int) -> str:
    tensor = model.tensors[index]
    return f"{model.labels[index]!r} ({show_shape(tensor.shape)}{'' if tensor.dtype is None else f', {tensor.dtype}'})"
