"""From a MegEngine file to a Model. A tensor's index is its var id in the file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from runtime.errors import FileError
from runtime.formats.mge.container import Contents, unwrap
from runtime.formats.mge.dump import Dump, Operator
from runtime.formats.mge.layouts import LAYOUTS, expected_layouts, fitting, laid_out
from runtime.formats.mge.ops import OPS
from runtime.model import Example, Graph, Model, Op, Tensor, Trait
from runtime.value import Layout
from runtime.weight import Weight

_INPUT = "Host2DeviceCopy"
_CONSTANTS = {
    *("ImmutableTensor", "SharedDeviceTensor", "SharedDeviceTensorWithFormat", "VolatileSharedDeviceTensor"),
    *("MultipleDeviceTensorHolder", "MultipleDeviceTensorWithFormatHolder"),
}
_VARIANT_IS_MODE = {"Elemwise", "ElemwiseMultiType", "Reduce", "Pooling", "AdaptivePooling", "RelayoutFormat"}
# Other ops may carry an output dtype too, and the engine ignores it.
_TYPED = {"TypeCvt", "ElemwiseMultiType", "Convolution", "ConvolutionBackwardData", "ConvBiasForward"}
_TYPED |= {"MatrixMul", "BatchedMatrixMul", "BatchConvBiasForward", "RelayoutFormat", "Alloc"}
_ONLY_NCHW = {"GroupNorm", "InstanceNorm", "ROIAlign", "GroupLocal", "DeformableConvForward", "CorrelationForward"}

_PASSES = (
    *("io16xc32", "ioc16", "fuse_conv_bias_nonlinearity", "fuse_conv_bias_with_z"),
    *("weight_preprocess", "fuse_preprocess", "fuse_grain"),
)
_LAYOUT_PASSES = dict(enumerate(("nchw4", "hwcd4", "nchw88", "nchw44", "nchw44_dot", "nchw32", "chwn4", "nchw64"), 1))


def read(path: Path, data: memoryview) -> Model:
    contents = unwrap(data)
    dump = contents.model
    layouts = expected_layouts(dump.operators)
    aliases: dict[int, tuple[str, ...]] = {}
    for name, var in dump.aliases.items():
        aliases[var] = (*aliases.get(var, ()), name)
    tensors: list[Tensor] = []
    ops: list[Op] = []
    for operator in dump.operators:
        ops.append(_op(len(ops), operator, len(tensors), layouts))
        tensors += _tensors(operator, ops[-1], layouts, aliases)
    inputs = tuple(op.writes[0] for op in ops if op.type == _INPUT)
    examples = tuple(_examples(contents.tests, [tensors[index] for index in inputs], ops))
    return Model(
        path,
        "mge",
        tuple(tensors),
        tuple(ops),
        (Graph(0, "main", tuple(range(len(ops))), inputs, dump.outputs),),
        dump.outputs,
        layout=Layout.NCHW,
        examples=examples,
        metadata=_metadata(contents),
        notes=tuple(_notes(ops, tensors)),
    )


def _op(index: int, operator: Operator, first: int, layouts: dict[int, Layout]) -> Op:
    if late := [var for var in operator.inputs if var >= first]:
        raise FileError(f"it is damaged: op #{index} reads var {late[0]}, but only {first} come before it")
    declares = operator.type == _INPUT or operator.type in _CONSTANTS
    if not operator.outputs or (declares and len(operator.outputs) != len(operator.tensors)):
        raise FileError(f"it is damaged: op #{index} has {len(operator.outputs)} outputs")
    run = OPS.find(operator.type)
    problem = _problem(operator)
    return Op(
        index,
        operator.name,
        operator.type,
        operator.inputs,
        tuple(range(first, first + len(operator.outputs))),
        operator.attrs,
        laid_out(run, layouts) if run and not problem else None,
        declares=declares,
        variant=operator.attrs.get("mode", "") if operator.type in _VARIANT_IS_MODE else "",
        problem=problem,
        traits=OPS.traits(operator.type) | (Trait.TRAINING if _is_training(operator) else Trait.NONE),
    )


def _problem(operator: Operator) -> str:
    """Why an op cannot run, as far as its attributes tell."""
    for name, word in operator.attrs.items():
        if isinstance(word, str) and word.startswith("<"):
            return f"opscope does not know its {name} {word}"
    formats = ("NCHW",) if operator.type in _ONLY_NCHW else LAYOUTS
    if (format := operator.attrs.get("format", "DEFAULT")) not in (*formats, "DEFAULT"):
        return f"opscope does not run {operator.type} in the {format} format"
    if operator.result_type and operator.result_type.dtype is None:
        return f"opscope does not compute in {operator.result_type.name}"
    if _is_training(operator):
        return "it was traced in training mode; call eval() on the net before tracing it"
    return operator.problem


def _is_training(operator: Operator) -> bool:
    attrs = operator.attrs
    if attrs.get("fwd_mode") == "TRAINING" or attrs.get("training"):
        return operator.type == "BatchNorm" or any(map(attrs.get, ("dropout", "attn_prob", "out_prob")))
    return operator.type == "Dropout"


def _tensors(
    operator: Operator, op: Op, layouts: Mapping[int, Layout], aliases: Mapping[int, tuple[str, ...]]
) -> Iterator[Tensor]:
    for position, (index, name) in enumerate(zip(op.writes, operator.outputs, strict=True)):
        stored = operator.tensors[position] if op.declares else None
        if stored:  # an input is fed by the name on its tensor, whatever its var is called
            name = (stored.name or name) if op.type == _INPUT else (name or stored.name)
        element = stored.element if stored else operator.result_type if op.type in _TYPED else None
        shape = stored.shape if stored and stored.shape else None
        yield Tensor(
            index,
            name or f"{op.variant or op.type}_{index}",
            shape,
            element.dtype if element else None,
            fitting(layouts.get(index), shape) if shape else None,
            element.quant if element else None,
            stored.weight() if stored and op.type != _INPUT else None,
            aliases=aliases.get(index, ()),
        )


def _examples(tests: Sequence[Dump], inputs: Sequence[Tensor], ops: Sequence[Op]) -> Iterator[Example]:
    """An expected result is stored as one more input, which an AssertEqual compares with the computed tensor."""
    order = [tensor.index for tensor in sorted(inputs, key=lambda tensor: tensor.name)]
    assertions = [op.reads[:2] for op in ops if op.type == "AssertEqual" and len(op.reads) > 1]
    for number, test in enumerate(tests, 1):
        values = _constant_outputs(test)
        if len(values) != len(order):
            raise FileError(f"test case {number} holds {len(values)} tensors, but the model has {len(order)} inputs")
        if encoding := next((each.encoding for each in values if each.encoding), ""):
            raise FileError(f"test case {number} holds a tensor stored as {encoding}, which opscope does not decode")
        given = dict(zip(order, values, strict=True))
        yield Example(given, {computed: given[expected] for expected, computed in assertions if expected in given})


def _constant_outputs(test: Dump) -> list[Weight]:
    stored = dict(enumerate(tensor.weight() for operator in test.operators for tensor in operator.tensors))
    return [weight for var in test.outputs if (weight := stored.get(var))]


def _metadata(contents: Contents) -> dict[str, str]:
    dump = contents.model
    version = dump.engine_version
    passes = [name for bit, name in enumerate(_PASSES) if dump.options >> bit & 1]
    passes += filter(None, [_LAYOUT_PASSES.get(dump.options >> 32)])
    return {
        "producer": f"MegEngine {version // 100_000}.{version // 100 % 1000}.{version % 100}",
        "serialisation": dump.serialisation,
        **({"optimised with": ", ".join(passes)} if passes else {}),
        **contents.metadata,
    }


def _notes(ops: Sequence[Op], tensors: Sequence[Tensor]) -> Iterator[str]:
    if missing := sum(tensors[index].data is None for op in ops if op.type in _CONSTANTS for index in op.writes):
        yield f"The file holds no contents for {missing:,} of its constants, so the ops that read them cannot run."
    if fused := [op for op in ops if _adds_z_on_a_cpu(op)]:
        yield (
            f"Op {fused[0].title} adds a fourth input, z. opscope adds it, as MegEngine's reference kernel does; "
            "the optimised CPU kernels of MegEngine 1.13 leave it out."
        )
    if checked := [tensors[op.reads[1]].name for op in ops if op.type == "AssertEqual" and len(op.reads) > 1]:
        yield f"AssertEqual passes on the expected value; what the model computes is in {', '.join(checked)}."


def _adds_z_on_a_cpu(op: Op) -> bool:
    """NCHW4 is for GPUs, and on a CPU takes the reference kernel."""
    return op.type == "ConvBiasForward" and len(op.inputs) == 4 and op.attrs.get("format") != "NCHW4"
