"""What a call from Python adds to one from C, on a model of ten nodes that do next to nothing.

Usage: PYTHONPATH=build/python python -m bench.python_call
"""

import ctypes
import functools
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import ferrule

RUNS, ROUNDS, LENGTH = 5000, 15, 8


def c_library(folder: Path) -> ctypes.CDLL:
    loaded = next(word for word in Path("/proc/self/maps").read_text().split() if "libferrule.so" in word)
    source = Path(__file__).with_suffix(".c")
    include = source.parents[1] / "include"
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "-I", include, source, loaded, "-o", folder / "c.so"], check=True
    )
    return ctypes.CDLL(str(folder / "c.so"))


def sides(library: ctypes.CDLL, input_count: int) -> dict[str, Callable[[], Any]]:
    """Each makes RUNS runs."""
    names = [f"x{n}" for n in range(input_count)]
    chain = " ".join(f"h{n + 1} = {op}(h{n})" for n, op in enumerate(["Neg", "Abs", "Sqrt", "Tanh"] * 2))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
        g ({", ".join(f"float[{LENGTH}] {name}" for name in names)}) => (float[{LENGTH}] y)
        {{ h0 = Sum({", ".join(names)})  {chain}  y = Relu(h8) }}""").SerializeToString()
    data = np.ones(LENGTH, np.float32)
    inputs = dict.fromkeys(names, data)
    program, session = ferrule.compile(model, target="cpu"), onnxruntime.InferenceSession(model)
    options, handle = ctypes.c_void_p(), ctypes.c_void_p()
    assert library.ferrule_options_create(ctypes.byref(options)) == 0
    assert library.ferrule_options_set_target(options, 1) == 0
    assert (
        library.ferrule_compile_bytes(model, ctypes.c_size_t(len(model)), options, ctypes.byref(handle)) == 0
    )

    def from_c() -> None:
        sizes = ctypes.c_int64(LENGTH), ctypes.c_int64(RUNS)
        assert library.run_repeatedly(handle, data.ctypes, *sizes) == 0

    return {
        "C": from_c,
        "Python": functools.partial(timeit.timeit, lambda: program.run(inputs), number=RUNS),
        "ONNX Runtime": functools.partial(timeit.timeit, lambda: session.run(None, inputs), number=RUNS),
    }


def main() -> None:
    print("| Inputs | From C | From Python | Added | ONNX Runtime from Python |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        library = c_library(Path(folder))
    for input_count in (1, 3, 8):
        runners = sides(library, input_count).values()
        rounds = [[timeit.timeit(run, number=1) / RUNS * 1e6 for run in runners] for _ in range(ROUNDS)]
        c, python, peer = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {input_count} | {c:.1f} us | {python:.1f} us | {python - c:.1f} us | {peer:.1f} us |")


if __name__ == "__main__":
    main()
