import numpy as np
import pytest

from runtime.errors import RunError
from tests.oracles.tflite import RELU, TANH, Builder, dynamic_range, grid, options, type_code
from tests.runtime.formats.tflite.compare import OPTIMISED, agree, in_opscope, integers, normal

BATCH, STEPS, FEATURES, CELLS = 2, 9, 5, 6
FORMS = ["", "coupled", "peephole", "projection", "norm", "coupled peephole projection norm"]


def lstm_slots(net, form, seed=0):
    """The 17 slots of one direction, and the width of its output."""
    width = 4 if "projection" in form else CELLS
    shapes = [(CELLS, FEATURES)] * 4 + [(CELLS, width)] * 4 + [(CELLS,)] * 7 + [(width, CELLS), (width,)]
    absent = {0, 4, 8, 11} if "coupled" in form else set()
    absent |= ({8, 9, 10} if "peephole" not in form else set()) | ({15, 16} if width == CELLS else set())
    slots = [None if i in absent else net.constant(normal(*s, seed=seed + i) / 2) for i, s in enumerate(shapes)]
    return slots, width


def state(net, width, dtype=np.float32, quant=None):
    return net.tensor(dtype, (BATCH, width), quant, isVariable=True)


def sequence(net, time_major):
    return net.input(normal(STEPS, BATCH, FEATURES) if time_major else normal(BATCH, STEPS, FEATURES))


def lstm(form, time_major=False, **how):
    net = Builder()
    slots, width = lstm_slots(net, form)
    norms = [normal(CELLS, seed=gate) if "norm" in form and slots[gate] is not None else None for gate in range(4)]
    how = {"fusedActivationFunction": TANH, "cellClip": 0.9, "projClip": 0.7, "timeMajor": time_major, **how}
    operands = sequence(net, time_major), *slots, state(net, width), state(net, CELLS), *norms
    net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, options=options("UnidirectionalSequenceLSTM", **how))
    return net, [slot for slot in (*slots[:11], slots[15]) if slot is not None]


@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_lstm(form, time_major):
    agree(lstm(form, time_major)[0])


@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize("form", FORMS[:4])
def test_lstm_with_int8_weights(form, asymmetric):
    agree(dynamic_range(*lstm(form, asymmetricQuantizeInputs=asymmetric)))


def test_one_step_of_an_lstm_reads_the_state_that_the_step_before_left():
    net = Builder()
    slots, _ = lstm_slots(net, "")
    operands = net.input(normal(BATCH, FEATURES)), *slots, state(net, CELLS), state(net, CELLS)
    first, second = (net.op("LSTM", *operands, options=options("LSTM", fusedActivationFunction=RELU)) for _ in range(2))
    got = agree(net)
    assert not np.allclose(got[first].array, got[second].array)


@pytest.mark.parametrize(("cell_bits", "hidden_zero"), [(-9, -3), (-11, -100), (-12, 60), (-15, -3)])
@pytest.mark.parametrize("form", [*FORMS[:5], "coupled peephole norm", "projection norm"])
def test_integer_lstm(form, cell_bits, hidden_zero):
    net = Builder()
    slots, width = lstm_slots(net, form)
    for position, slot in enumerate(slots):
        if slot is not None:
            dtype = np.int8 if position < 8 or position == 15 else np.int16 if position < 11 else np.int32
            tensor, reach = net.graph.tensors[slot], 127 if dtype == np.int8 else 9000
            tensor.type = type_code(dtype)
            tensor.quantization = grid((1 + position / 9) / reach)
            net.store(slot, (normal(*tensor.shape, seed=position) * reach / 3).clip(-reach, reach).astype(dtype))
    x = net.input(integers(-128, 128, BATCH, 40, FEATURES, dtype=np.int8), grid(0.02, 5))
    hidden = grid(0.008, hidden_zero)
    inner = [net.tensor(np.int16, (0,), grid(4e-4 * gate)) for gate in range(1, 5)] + [
        net.tensor(np.int8, (0,), hidden)
    ]
    norms = [
        net.constant((normal(CELLS, seed=gate) * 8000).astype(np.int16), grid(1e-4 + gate * 5e-5))
        if "norm" in form and slots[gate] is not None
        else None
        for gate in range(4)
    ]
    states = state(net, width, np.int8, hidden), state(net, CELLS, np.int16, grid(2.0**cell_bits))
    how = options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, cellClip=3.0, projClip=0.9)
    out = net.tensor(np.int8, quant=hidden)
    net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", x, *slots, *states, *norms, out=out, options=how, intermediates=inner)
    agree(net, steps=int("norm" in form))
    net.graph.operators[0].intermediates = None
    with pytest.raises(RunError, match="only int8 with an int16 cell"):
        in_opscope(net)


# Merged and batch-major, LiteRT's LSTM reaches past the end of its state.
@pytest.mark.parametrize(("merge", "time_major"), [(False, True), (False, False), (True, True)])
def test_bidirectional_layers(merge, time_major):
    how = {"mergeOutputs": merge, "timeMajor": time_major, "fusedActivationFunction": TANH}
    net, out = Builder(), [np.float32] * (2 - merge)
    x = sequence(net, time_major)
    slots = *lstm_slots(net, "peephole")[0], *lstm_slots(net, "peephole", seed=50)[0]
    operands = x, *slots, *(state(net, CELLS) for _ in range(4)), *[None] * 9
    net.op("BIDIRECTIONAL_SEQUENCE_LSTM", *operands, out=out, options=options("BidirectionalSequenceLSTM", **how))
    operands = x, *rnn_slots(net), *rnn_slots(net, seed=1), None, None, None
    net.op("BIDIRECTIONAL_SEQUENCE_RNN", *operands, out=out, options=options("BidirectionalSequenceRNN", **how))
    agree(net)


def rnn_slots(net, seed=0):
    weights = [net.constant(normal(CELLS, *rest, seed=seed) / 3) for rest in ([FEATURES], [CELLS], [])]
    return [*weights, state(net, CELLS)]


@pytest.mark.parametrize("time_major", [False, True])
def test_rnn(time_major):
    net = Builder()
    how, slots = options("SequenceRNN", timeMajor=time_major, fusedActivationFunction=TANH), rnn_slots(net)
    net.op("UNIDIRECTIONAL_SEQUENCE_RNN", sequence(net, time_major), *slots, options=how)
    net.op("RNN", net.input(normal(BATCH, FEATURES)), *slots, options=options("RNN", fusedActivationFunction=RELU))
    agree(net)
    agree(dynamic_range(net, slots[:2]))


@pytest.mark.parametrize("integer", [False, True])
def test_svdf(integer):
    net, how = Builder(), options("SVDF", rank=2, fusedActivationFunction=RELU)

    def operand(make, dtype, scale, *shape):
        return make(integers(-99, 99, *shape, dtype=dtype), grid(scale)) if integer else make(normal(*shape))

    x = operand(net.input, np.int8, 0.02, BATCH, FEATURES)
    features, times = operand(net.constant, np.int8, 0.01, 8, FEATURES), operand(net.constant, np.int16, 0.01, 8, 3)
    bias = operand(net.constant, np.int32, 1e-5, 4)
    memory = state(net, 24, np.int16, grid(0.001)) if integer else state(net, 24)
    for _ in range(4):
        out = net.tensor(np.int8, quant=grid(0.05, -20)) if integer else None
        net.op("SVDF", x, features, times, bias, memory, out=out, options=how)
    agree(net, kernels=OPTIMISED)
