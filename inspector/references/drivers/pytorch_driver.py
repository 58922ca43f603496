"""Runs a PyTorch module and writes every intermediate tensor as an opscope dump. It needs only NumPy and PyTorch.

    python pytorch_driver.py FILE.py:FUNCTION INPUTS.npz FOLDER

FUNCTION takes no arguments and returns the module. The manifest says for each tensor which call made it, from which
tensors, in which module and on which source line.
"""

from __future__ import annotations

import dataclasses
import importlib.util
import inspect
import json
import re
import sys
import threading
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

Array = np.ndarray[Any, Any]

TORCH_FOLDER = str(Path(torch.__file__).parent / "_")[:-1]
IN_PLACE = re.compile(r"[^_].*_|__setitem__|__i(add|sub|mul|truediv|floordiv|mod|pow|and|or|xor|[lr]shift)__")
COMPOSITES = ("multi_head_attention_forward",)  # Python functions that are worth following inside
LONGEST_LIST = 16  # of the numbers in one argument that are kept


class Driver:
    def __init__(self, module: str | Callable[..., Any]) -> None:
        """`module` is the module itself, any function that calls modules, or the text FILE.py:FUNCTION."""
        self.module = _built(module) if isinstance(module, str) else module
        self.written: set[str] = set()

    def dump(self, inputs: str, folder: str, spare: Sequence[str] = (), repeat_weights: bool = True) -> None:
        """Arrays that `spare` names are passed only if the module needs them."""
        weights = self.module.parameters() if isinstance(self.module, torch.nn.Module) else ()
        like = next((each for each in weights if each.is_floating_point()), None)
        tensors = {name: torch.from_numpy(array) for name, array in np.load(inputs).items()}
        if like is not None:
            tensors = {n: t.to(like) if t.is_floating_point() else t.to(like.device) for n, t in tensors.items()}
        arguments, keywords, notes = _arguments(self.module, tensors, spare)
        self.written = set() if repeat_weights else self.written
        self.capture(arguments, keywords, folder, {id(tensor): name for name, tensor in tensors.items()}, notes)

    def capture(
        self,
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        folder: str,
        names: Mapping[int, str] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        Path(folder).mkdir(parents=True)
        recorder = Recorder(Path(folder), self.written)
        given = {**dict(zip(parameter_names(self.module, len(arguments)), arguments, strict=True)), **keywords}
        for name, tensor in _tensors_in(given):
            recorder.keep(tensor, {"name": (names or {}).get(id(tensor), name), "role": "input"})
        inputs = [entry["name"] for entry in recorder.entries]
        with _blaming_the_user("The module"), recorder.watching(self.module):
            result = self.module(*arguments, **keywords)
        outputs = [
            {"name": name, "tensor": recorder.name_of(tensor, otherwise_from=inputs)}
            for name, tensor in _tensors_in(result)
        ]
        if not outputs:
            sys.exit(f"The module returned {type(result).__name__}, which holds no tensor.")
        device = next(tensor.device.type for _, tensor in _tensors_in(result))
        driver = {"name": "PyTorch", "version": torch.__version__, "backend": device, "settings": {}}
        manifest = {
            "format": "opscope-dump",
            "version": 1,
            "kind": "npy",
            "model": type(self.module).__name__,
            "driver": {**driver, "notes": [*notes, *recorder.notes]},
            "outputs": outputs,
            "calls": recorder.calls,
            "tensors": recorder.entries,
        }
        Path(folder, "manifest.json").write_text(json.dumps(manifest, indent=1))


class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """It sees each call of a torch function. A result is saved at once, since a later call may overwrite it."""

    def __init__(self, folder: Path, written_weights: set[str]) -> None:
        super().__init__()
        self.folder, self.written_weights = folder, written_weights
        self.entries: list[dict[str, Any]] = []
        self.calls: list[dict[str, Any]] = []
        self.notes: dict[str, None] = {}
        self.known = WeakIdKeyDictionary()  # for each tensor, the position of its entry
        self.writes: dict[int, list[int]] = defaultdict(
            list
        )  # for each storage, the entries that were written in place
        self.modules: dict[int, str] = {}
        self.weights: dict[int, str] = {}
        self.buffers: list[tuple[Any, Any]] = []  # with their contents before the run
        self.counts: Counter[str] = Counter()
        self.is_busy = self.is_in_composite = False

    @contextmanager
    def watching(self, module: Any) -> Iterator[None]:
        if isinstance(module, torch.nn.Module):
            self.adopt(module)
        self.thread = threading.get_ident()
        hook = torch.nn.modules.module.register_module_forward_hook(self.after_module)
        try:
            with torch.no_grad(), self:
                yield
        finally:
            hook.remove()
            for buffer, before in self.buffers:  # In training mode, BatchNorm would keep what it has seen.
                buffer.copy_(before)

    def adopt(self, root: Any) -> None:
        """Record the names that the outermost module gives to its submodules and weights."""
        for name, module in root.named_modules():
            self.modules.setdefault(id(module), name)
        for name, tensor in (*root.named_parameters(), *root.named_buffers()):
            self.weights.setdefault(id(tensor), self.unique(name))
        if training := [(name, module) for name, module in root.named_modules() if module.training]:
            which = "The module" if root.training else f"The submodule {training[0][0]}"
            self.notes[
                f"{which} is in training mode, in which Dropout and BatchNorm do not compute what an export does. "
                "Call .eval() on it."
            ] = None
            self.buffers += [(each, each.clone()) for _, module in training for each in module.buffers(recurse=False)]

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "function")
        if self.is_busy:
            return function(*args, **kwargs)
        if name in COMPOSITES and hasattr(torch.overrides, "redispatch_function"):
            self.is_in_composite = True
            try:
                with self:
                    return torch.overrides.redispatch_function(function, types, args, kwargs)
            finally:
                self.is_in_composite = False
        name = function.__self__.__name__ if name == "__get__" else name.partition(".")[0]
        operands = [tensor for _, tensor in _tensors_in([args, kwargs])]
        in_place = bool(IN_PLACE.fullmatch(name) or kwargs.get("inplace") or kwargs.get("out") is not None)
        in_place = in_place and name != "requires_grad_"
        inputs = self.names_of(operands) if in_place else None  # Their contents are about to change.
        result = function(*args, **kwargs)
        results = operands[:1] if name == "__setitem__" else [tensor for _, tensor in _tensors_in(result)]
        if results := [each for each in results if in_place or not any(each is other for other in operands)]:
            call = {"function": name, "arguments": _settings(function, name, args, kwargs)}
            self.keep_results({**call, "inputs": self.names_of(operands) if inputs is None else inputs}, results)
            for tensor in results if in_place else ():
                self.writes[_storage(tensor)].append(self.known[tensor])
        return result

    def after_module(self, module: Any, arguments: Any, result: Any) -> None:
        """TorchScript and compiled extensions make tensors without a call that can be seen."""
        if threading.get_ident() != self.thread:
            return
        stored = {*self.weights, *map(id, vars(module).values())}
        unseen = [each for _, each in _tensors_in(result) if each not in self.known and id(each) not in stored]
        if unseen and (operands := [tensor for _, tensor in _tensors_in(arguments) if tensor in self.known]):
            self.is_busy = True
            call = {"function": type(module).__name__, "arguments": {}, "inputs": self.names_of(operands)}
            self.keep_results(call, unseen)
            name = self.calls[-1]["module"] or "the module"
            self.notes[f"The steps inside {name} cannot be seen, as in TorchScript, so it counts as one op."] = None
            self.is_busy = False

    def names_of(self, tensors: Sequence[Any]) -> list[str]:
        self.place()  # This learns the names of the weights, if a function has just entered a module.
        return [self.name_of(tensor) for tensor in tensors]

    def name_of(self, tensor: Any, otherwise_from: Sequence[str] = ()) -> str:
        """The name of the dump's entry that holds a tensor's present contents."""
        if tensor in self.known:
            entry = self.entries[position := self.known[tensor]]
            later = [self.entries[each]["name"] for each in self.writes[_storage(tensor)] if each > position]
            if later and not np.array_equal(_array(tensor), np.load(self.folder / entry["file"]), equal_nan=True):
                call = {"function": "write_through_view", "arguments": {}, "inputs": [entry["name"], *later]}
                self.keep_results(call, [tensor])
        elif (name := self.weights.get(id(tensor))) in self.written_weights:
            return str(name)
        elif name is None and otherwise_from:
            self.keep_results({"function": "forward", "arguments": {}, "inputs": otherwise_from}, [tensor])
        else:
            self.keep(tensor, {"name": name or self.unique("constant"), "role": "weight"})
            self.written_weights.update([name] if name and isinstance(tensor, torch.nn.Parameter) else [])
        return str(self.entries[self.known[tensor]]["name"])

    def keep_results(self, call: dict[str, Any], results: Sequence[Any]) -> None:
        module, source = self.place()
        if self.is_in_composite:  # MultiheadAttention uses the weights of its out_proj, and never calls that module.
            weights = set(self.weights.values())
            module = next((name.rpartition(".")[0] for name in call["inputs"] if name in weights), module)
        name = self.unique(".".join(filter(None, (module, call["function"].strip("_")))) + "()")
        names = [name] if len(results) == 1 else [f"{name}[{slot}]" for slot in range(len(results))]
        self.calls.append({"name": name, **call, "outputs": names, "module": module, "source": source})
        for tensor, each in zip(results, names, strict=True):
            self.keep(tensor, {"name": each})

    def keep(self, tensor: Any, entry: dict[str, Any]) -> None:
        array, file = _array(tensor), f"{len(self.entries):04}.npy"
        np.save(self.folder / file, array)
        self.known[tensor] = len(self.entries)
        entry |= {"widened_from": "bfloat16"} if tensor.dtype == torch.bfloat16 else {}
        self.entries.append({**entry, "shape": array.shape, "dtype": array.dtype.name, "file": file})

    def unique(self, name: str) -> str:
        self.counts[name] += 1
        return name if self.counts[name] == 1 else f"{name}#{self.counts[name]}"

    def place(self) -> tuple[str, dict[str, Any] | None]:
        """The innermost module that is running, and the innermost line that is not PyTorch's own."""
        modules, source = [], None
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code is not Driver.capture.__code__:
            code = frame.f_code
            if source is None and frame.f_globals is not globals() and not code.co_filename.startswith(TORCH_FOLDER):
                source = {"file": code.co_filename, "line": frame.f_lineno}
            if code.co_varnames[:1] == ("self",) and isinstance(owner := frame.f_locals.get("self"), torch.nn.Module):
                modules.append(owner)
            frame = frame.f_back
        if modules and id(modules[-1]) not in self.modules:
            self.adopt(modules[-1])
        return next((self.modules[id(each)] for each in modules if id(each) in self.modules), ""), source


def parameter_names(module: Any, count: int) -> list[str]:
    """The names of the first so many positional arguments."""
    named = [each.name for each in _parameters(module) if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [named[position] if position < len(named) else f"input_{position}" for position in range(count)]


def _parameters(module: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(getattr(module, "forward", module)).parameters.values())
    except (TypeError, ValueError):  # TorchScript has no signature.
        return [inspect.Parameter("inputs", inspect.Parameter.VAR_POSITIONAL)]


def _arguments(
    module: Any, tensors: Mapping[str, Any], spare: Sequence[str]
) -> tuple[list[Any], dict[str, Any], list[str]]:
    """Inputs go to the parameters of their names, and the rest to the free ones in order."""
    parameters = _parameters(module)
    kinds = {each.kind for each in parameters}
    named = {each.name: each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    required = [name for name, each in named.items() if each.default is each.empty]
    bound, left = dict[str, str](), list[str]()
    for name in tensors:
        plain = re.sub(r"^serving_default_|:0$|\.1$", "", name)
        if plain in (required if name in spare else named):
            bound.setdefault(plain, name)
        elif name not in spare:
            left.append(name)
    guessed = dict(zip((name for name in (required if bound else named) if name not in bound), left, strict=False))
    bound, left = bound | guessed, left[len(guessed) :]
    takes_more = kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}
    if (left and not takes_more) or any(name not in bound for name in required):
        given = ", ".join(name for name in tensors if name not in spare)
        sys.exit(
            f"The model's inputs ({given}) do not fit the module's forward({', '.join(map(str, named))}). "
            "Return a function or a wrapper that takes the model's inputs and calls the module."
        )
    is_variadic = inspect.Parameter.VAR_POSITIONAL in kinds
    in_order = []  # Positional arguments reach forward hooks, and keywords do not.
    for name, parameter in named.items():
        if name not in bound or parameter.kind is parameter.KEYWORD_ONLY or (name not in required and not left):
            break
        in_order.append(bound.pop(name))
    keywords = bound if is_variadic else bound | {name: name for name in left}
    pairs = ", ".join(f"{name!r} as {parameter}" for parameter, name in guessed.items())
    notes = [f"The names differ, so the module is given the inputs in order: {pairs}."] * (len(guessed) > 1)
    arguments = [tensors[name] for name in (*in_order, *(left if is_variadic else ()))]
    return arguments, {key: tensors[name] for key, name in keywords.items()}, notes


def _built(text: str) -> Any:
    file, _, name = text.rpartition(":")
    path = Path(file).absolute()
    sys.path[:0], sys.argv = [str(path.parent), str(Path.cwd())], [file]
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    script = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, script)
    with _blaming_the_user(path.name):
        spec.loader.exec_module(script)
    if not callable(function := getattr(script, name, None)):
        own = [key for key, each in vars(script).items() if getattr(each, "__module__", None) == path.stem]
        sys.exit(f"{path.name} has no function named {name!r}. It defines {', '.join(own) or 'none'}.")
    with _blaming_the_user(f"{name}()"):
        module = function if isinstance(function, torch.nn.Module) else function()
    if not callable(module):
        sys.exit(f"{name}() must return the module, and it returned {type(module).__name__}.")
    return module


@contextmanager
def _blaming_the_user(subject: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if not each.filename.startswith((TORCH_FOLDER, "<", __file__))]
        own = [each for each in own if Path(each.filename).name != "contextlib.py"]
        place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
        raise SystemExit(f"{subject} raised {type(error).__name__}{place}: {error}") from error


def _tensors_in(item: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each tensor in nested tuples, lists, dicts and data classes, with the keys that lead to it."""
    if isinstance(item, torch.Tensor):
        yield name, item
        return
    if isinstance(item, Mapping):
        parts = list(item.items())
    elif isinstance(item, tuple | list):
        parts = list(zip(getattr(item, "_fields", range(len(item))), item, strict=True))
    elif dataclasses.is_dataclass(item) and not isinstance(item, type):
        parts = [(each.name, getattr(item, each.name)) for each in dataclasses.fields(item)]
    else:
        return
    for key, part in parts:
        yield from _tensors_in(part, f"{name}.{key}" if name else str(key))


def _settings(function: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that are not tensors, by name. A built-in function has its names in the schema of its op."""
    names: Sequence[str] = ()
    if inspect.isfunction(function):
        names = parameter_names(function, len(args))
    else:
        with suppress(AttributeError, RuntimeError):
            packet = getattr(torch.ops.aten, name.strip("_"))
            schemas = [getattr(packet, each)._schema.arguments for each in packet.overloads()]
            options = [[each.name for each in schema if not each.kwarg_only] for schema in schemas]
            names = next((each for each in options if len(each) >= len(args)), options[0])
    if len(args) > len(names) > 1:  # as in view(1, 2, 3)
        args = [*args[: len(names) - 1], args[len(names) - 1 :]]
    given = {
        names[position] if position < len(names) else f"argument_{position}": each for position, each in enumerate(args)
    }
    plain = {key: _plain(each) for key, each in {**given, **kwargs}.items() if not any(True for _ in _tensors_in(each))}
    return {key: each for key, each in plain.items() if each is not None and key != "inplace"}


def _plain(item: Any) -> Any:
    if isinstance(item, tuple | list):
        return [_plain(each) for each in item[:LONGEST_LIST]]
    if isinstance(item, slice):
        return ":".join("" if each is None else str(each) for each in (item.start, item.stop, item.step)).removesuffix(
            ":"
        )
    is_plain = item is None or isinstance(item, int | str) or (isinstance(item, float) and np.isfinite(item))
    return item if is_plain else "..." if item is Ellipsis else str(item)[:40]


def _storage(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr()) if tensor.layout == torch.strided else id(tensor)


def _array(tensor: Any) -> Array:
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
    try:
        return tensor.numpy(force=True)
    except TypeError:  # NumPy has no bfloat16 or float8.
        return tensor.float().numpy(force=True)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    _, reference, inputs_file, target = sys.argv
    Driver(reference).dump(inputs_file, target)
