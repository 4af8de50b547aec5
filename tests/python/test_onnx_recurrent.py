"""RNN, GRU and LSTM in their many forms, against ONNX Runtime, with an open length and batch."""

import numpy as np
import pytest
from onnx_models import CPU, EMULATED, GPU, REF, failures, model, peer_outputs, random, write_case

HIDDEN, FEATURES = 5, 3
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
BOTH = 'direction="bidirectional"'

# The operator, its attributes, and its inputs after the weights.
FORMS = {
    "rnn_plain": ("RNN", "", ""),
    "rnn_reverse": ("RNN", 'direction="reverse", activations=["Relu"], clip=0.7', "b, lengths, h"),
    "rnn_both": ("RNN", f'{BOTH}, activations=["LeakyRelu","Elu"], activation_alpha=[0.3,0.6]', "b, , h"),
    "gru_plain": ("GRU", "", "b"),
    "gru_late_reset": ("GRU", f"{BOTH}, linear_before_reset=1", "b, lengths, h"),
    "gru_late_reset_unbiased": ("GRU", "linear_before_reset=1", ""),
    "gru_clipped": ("GRU", 'clip=0.5, activations=["Sigmoid","Softsign"]', "b, , h"),
    "lstm_plain": ("LSTM", "", "b"),
    "lstm_everything": ("LSTM", BOTH, "b, lengths, h, h, p"),
    "lstm_coupled": ("LSTM", "input_forget=1, clip=0.8", "b, , h"),
    "lstm_activations": (
        "LSTM",
        'activations=["HardSigmoid","ScaledTanh","Affine"], activation_alpha=[0.3,0.9,0.5], '
        "activation_beta=[0.4,1.2,0.1]",
        "b",
    ),
}


def write_form(folder, operator, attributes, rest):
    directions, width = 2 if BOTH in attributes else 1, GATES[operator] * HIDDEN
    outputs = "y, last, memory" if operator == "LSTM" else "y, last"
    proto = model(
        f"""g (float[t,n,{FEATURES}] x, int32[n] lengths, float[{directions},n,{HIDDEN}] h) => ({outputs}) {{
        {outputs} = {operator}<{attributes}{"," if attributes else ""} hidden_size={HIDDEN}>
            (x, w, r{"," if rest else ""} {rest}) }}""",
        w=random(directions, width, FEATURES) / 2,
        r=random(directions, width, HIDDEN) / 2,
        b=random(directions, 2 * width) / 2,
        p=random(directions, 3 * HIDDEN) / 2,
    )
    data_sets = []
    for lengths in ([4, 2, 1], [1], [3, 11]):
        x, h = random(max(lengths), len(lengths), FEATURES), random(directions, len(lengths), HIDDEN)
        inputs = {"x": x, "lengths": np.int32(lengths), "h": h}
        data_sets.append((inputs.values(), peer_outputs(proto, inputs)))
    return write_case(folder, proto, data_sets)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("recurrent")
    return {name: write_form(root / name, *form) for name, form in FORMS.items()}


@pytest.mark.parametrize("target", [REF, CPU, EMULATED, GPU])
def test_forms(ferrule, folders, target):
    chosen = [folders["lstm_everything"]] if target[1] else list(folders.values())
    assert failures(ferrule, chosen, target, "--compile-once") == {}


def test_inputs_are_projected_once_and_the_host_reads_nothing(ferrule, folders):
    plan = ferrule("compile", folders["lstm_everything"] / "model.onnx", "--cpu", "--batch", 6).stdout
    products = [line for line in plan.splitlines() if "matmul" in line]
    assert [line.startswith("@") for line in products] == [True, False, False]
    assert "the host reads" not in plan
