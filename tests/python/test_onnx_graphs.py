"""How a graph is put together: order, names, functions and branches, and the errors that name a node."""

import numpy as np
import pytest
from onnx_models import model, random, refusal, run, save

X = random(3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_unsorted_nodes_and_branch_captures(ferrule, path):
    text = """g (float[3] x) => (float[3] y) {
        y = Neg(chosen)
        chosen = If(flag) <then_branch = a () => (t) { t = Mul(late, x) }, else_branch = b () => (x) {}>
        late = Add(x, x)
        flag = Not(no)
    }"""
    [y] = run(ferrule, save(model(text, no=False), path), {"x": X})
    np.testing.assert_array_equal(y, -(2 * X * X))


def test_unused_inputs_and_direct_outputs(ferrule, path):
    text = "g (float[3] x, int64[2] unused, float[3] w) => (w, x, y, y) { y = Add(x, w) dead = Tanh(x) }"
    save(model(text, w=2 * X), path)
    outputs = run(ferrule, path, {"x": X, "unused": np.array([1, 2])})
    np.testing.assert_array_equal(outputs, [2 * X, X, X + 2 * X, X + 2 * X])
    listing = ferrule("read", path).stdout
    assert (listing.count("input %"), "tanh" in listing) == (2, False)


def test_nodes_keep_their_names(ferrule, path):
    text = 'g (float[3] x) => (y) { ["layer 1/act"] hidden = Tanh(x) y = Exp(hidden) }'
    lines = ferrule("read", save(model(text), path)).stdout.splitlines()
    assert [line.partition("# ")[2] for line in lines if "# " in line] == ['"layer 1/act"', '"y"']


def test_overloads_and_a_functions_own_opset(ferrule, path):
    text = """g (float[1,2,2] x) => (a, b) { a = local.F:old(x) b = local.F:new(x) }
    <domain: "local", overload: "old", opset_import: ["": 11]> F (x) => (y) { y = Softmax(x) }
    <domain: "local", overload: "new", opset_import: ["": 18]> F (x) => (y) { y = Softmax(x) }"""
    outputs = run(ferrule, save(model(text), path), {"x": np.zeros((1, 2, 2), np.float32)})
    np.testing.assert_array_equal(outputs, [np.full((1, 2, 2), 0.25), np.full((1, 2, 2), 0.5)])


def test_functions(ferrule, path):
    text = """g (float[3] x) => (a, b) {
        a = local.Outer<slope = 0.5>(x)
        b = local.Outer(x, floor)
    }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    Outer <slope: float = 0.25> (x, low) => (y) { t = local.Inner<a: float = @slope>(x) y = Clip(t, low) }
    <domain: "local", opset_import: ["": 18]>
    Inner <a> (x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }
    <domain: "local", opset_import: ["": 18]>
    NeverCalled (x) => (y) { y = NonZero(x) }"""
    x = np.array([-8, -2, 3], np.float32)
    outputs = run(ferrule, save(model(text, floor=np.float32(-1)), path), {"x": x})
    np.testing.assert_array_equal(outputs, [[-4, -1, 3], [-1, -0.5, 3]])


def test_unsupported_operators_are_listed_at_once_and_first(ferrule, path):
    text = """g (string[3] x) => (y) {
        broken = Relu(nowhere)
        a = StringSplit(x)
        b = StringSplit(a)
        c = com.example.Relu(x)
        d = local.F(x)
        y = If(x) <then_branch = t () => (v) { v = StringConcat(x, a) }, else_branch = e () => (x) {}>
    }
    <domain: "local", opset_import: ["": 18]>
    F (x) => (y) { y = ImageDecoder(x) }"""
    message = refusal(ferrule, save(model(text), path))
    assert "unsupported operators: ImageDecoder, StringConcat, StringSplit, com.example.Relu;" in message


def test_node_error_names_the_file_the_node_and_the_operator(ferrule, path):
    text = 'g (float[1,64,8,8] x) => (y) { ["layer1/conv2"] y = Conv(x, w) }'
    message = refusal(ferrule, save(model(text, w=random(4, 32, 3, 3)), path))
    assert message.startswith(f'error: {path}: node "layer1/conv2" (Conv): ')
    assert "64 channels" in message


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Relu(absent)", 'nothing computes "absent"'),
        ("z = Relu(x)", 'nothing computes "y"'),
        ("a = Relu(y) y = Relu(a)", "depends on itself"),
        ("y = Relu(x) y = Tanh(x)", 'two nodes compute "y"'),
        ("y = Add(x)", "input 1 is missing"),
        ("y = Concat(x, x)", 'attribute "axis" is missing'),
        ("y = Softmax<axis = 2>(x)", "axis 2 is out of range"),
        ("y = Transpose<perm = [1, -1]>(x)", "axis 1 is named twice"),
        ('y = Gelu<approximate = "fast">(x)', "must be one of none, tanh"),
        ("y = Cast<to = 14>(x)", "complex64 is not supported"),
        ("y = Conv(x, x)", "must have at least 3 axes"),
        ("y = Unsqueeze(x, sizes)", 'input "sizes" must be known when the model is compiled'),
        ("s = Constant<value_ints = [4, -1]>() y = Reshape(x, s)", "[2, 3]"),
        ("s = Shape(x) i = Constant<value_int = 2>() y = Gather(s, i)", "out of range"),
        ('y = Einsum<equation = "ij->k">(x)', "must name axes of the inputs"),
        ("y = local.Forever(x)", "function local.Forever calls itself"),
    ],
)
def test_invalid_graph(ferrule, path, nodes, cause):
    text = f"""g (float[2,3] x, int64[2] sizes) => (y) {{ {nodes} }}
    <domain: "local", opset_import: ["local": 1]>
    Forever (x) => (y) {{ y = local.Forever(x) }}"""
    assert cause in refusal(ferrule, save(model(text), path))


def test_input_that_decides_a_shape_is_compiled_in(ferrule, path):
    save(
        model(
            "g (float[6] x, int64[2] sizes) => (y, twice) { y = Reshape(x, sizes) twice = Add(sizes, sizes) }"
        ),
        path,
    )
    y, twice = run(ferrule, path, {"x": random(6), "sizes": np.array([3, -1])})
    np.testing.assert_array_equal(y, random(6).reshape(3, 2))
    np.testing.assert_array_equal(twice, [6, -2])


def test_long_chain_of_constants(ferrule, path):
    """Deeper than the call stack would allow a recursion to go."""
    length = 50_000
    chain = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(length))
    text = f"g (float[3] x) => (y) {{ {chain} s = Cast<to = 7>(v{length}) y = Tile(x, s) }}"
    [y] = run(ferrule, save(model(text, v0=np.array([2], np.float32)), path), {"x": X})
    np.testing.assert_array_equal(y, np.tile(X, 2))


def test_functions_that_expand_exponentially(ferrule, path):
    text = "g (float[3] x) => (y) { y = local.F40(x) }"
    for i in range(41):
        body = f"t = local.F{i - 1}(x) y = local.F{i - 1}(t)" if i else "y = Neg(x)"
        text += f'<domain: "local", opset_import: ["": 18, "local": 1]> F{i} (x) => (y) {{ {body} }}'
    assert f"{path}: the model expands to more than" in refusal(ferrule, save(model(text), path))


def test_evaluation_at_import_is_bounded(ferrule, path):
    chain = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(5000))
    nodes = f"v0 = ConstantOfShape(size) {chain} m = ReduceMax(v5000) s = Cast<to = 7>(m) y = Tile(x, s)"
    proto = model(f"g (float[3] x) => (y) {{ {nodes} }}", size=[2**20])
    assert "read_sizes" in ferrule("read", save(proto, path), timeout=60).stdout
