"""Living in a Python process: threads, signals, forks, memory and exit."""

import ctypes
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ferrule
from tests.python.onnx_models import model, random

LAYERS = model(
    """g (float[n, 256] x) => (float[n, 256] y) {
        h = MatMul(x, w)  r = Relu(h)  s = MatMul(r, w)  y = Softmax(s) }""",
    w=random(256, 256) / 16,
)
SPIN = model("""g (int64 trips, float[1] x) => (float[1] y) {
    y = Loop(trips, , x) <body = b (int64 i, bool go, float[1] a) => (bool more, float[1] c) {
        more = Identity(go)  c = Cos(a) }> }""")
INTERRUPTING = """
    import os, signal, threading
    import ferrule
    from tests.python.package.test_process import LAYERS, SPIN, model, random

    # A job in the background starts with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupted(call):
        # A thread can send this only if the call has let go of the GIL.
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            call()
        except KeyboardInterrupt:
            return True
"""


def test_eight_threads_give_the_bits_of_one():
    program = ferrule.compile(LAYERS, target="cpu")
    inputs = [random(rows, 256) for rows in (1, 7, 64, 130)] * 4
    expected = [program.run({"x": x})[0].tobytes() for x in inputs]
    barrier = threading.Barrier(8)

    def work(first):
        barrier.wait()
        order = np.roll(range(len(inputs)), first)
        return all(program.run({"x": inputs[n]})[0].tobytes() == expected[n] for n in order)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_ctrl_c_stops_an_endless_run(python):
    script = """
    program = ferrule.compile(SPIN, target="cpu")
    assert interrupted(lambda: program.run({"trips": 2**62, "x": [0]}))
    print(program.run({"trips": 1, "x": [0]})[0])
    """
    assert python(INTERRUPTING + script) == "[1.]\n"


def test_ctrl_c_stops_a_long_compile(python):
    """Were the compile to go on, it would reach the last node, whose shape function says so."""
    script = """
    from onnx import helper

    def shape(x):
        print("reached the end")
        return [(x.dtype, x.shape)]

    ferrule.register_operator("local", "Last", shape=shape, host=lambda x: x)
    chain = model("g (float[4] v0) => (float[4] y) { y = local.Last(v400000) }")
    last = chain.graph.node.pop()
    chain.graph.node.extend(helper.make_node("Cos", [f"v{n}"], [f"v{n + 1}"]) for n in range(400_000))
    chain.graph.node.append(last)
    content = chain.SerializeToString()
    assert interrupted(lambda: ferrule.compile(content, target="cpu"))
    print(ferrule.compile(LAYERS, target="cpu").run({"x": random(2, 256)})[0].shape)
    """
    assert python(INTERRUPTING + script) == "(2, 256)\n"


def test_a_forked_child_can_run(python):
    script = """
        import multiprocessing
        import ferrule
        from tests.python.package.test_process import LAYERS, random

        program = ferrule.compile(LAYERS, target="cpu", threads=2)

        def work():
            return program.run({"x": random(512, 256)})[0].tobytes()

        expected = work()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(work).get(30) == expected == work())
    """
    assert python(script) == "True\n"


def test_exit_while_daemon_threads_run(python):
    script = """
        import threading, time
        import ferrule
        from tests.python.package.test_process import LAYERS, random

        ferrule.register_operator("local", "Unused", shape=print, host=print)
        program, x = ferrule.compile(LAYERS, target="cpu", threads=1), random(64, 256)

        def serve():
            while True:
                program.run({"x": x})

        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.1)
        print("done")
    """
    assert python(script) == "done\n"


class Heap(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = [("counts", ctypes.c_size_t * 10)]


def bytes_in_use():
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = Heap
    mapped, allocated = (mallinfo().counts[n] for n in (4, 7))
    # No block of Python's own allocator is smaller than this.
    return mapped + allocated + 16 * sys.getallocatedblocks()


def growth(work, count):
    for _ in range(count // 10):
        work()
    before = bytes_in_use()
    for _ in range(count):
        work()
    return bytes_in_use() - before


@pytest.mark.parametrize(("form", "count"), [(np.float32, 100_000), (list, 10_000)])
def test_runs_leak_nothing(form, count):
    program = ferrule.compile(model("g (float[2] x) => (float[2] y) { y = Neg(x) }"), target="cpu")
    # The least that a leak in each run could take is 16 bytes.
    assert growth(lambda: program.run({"x": form([1, 2])}), count) < count


def test_failures_leak_nothing():
    program = ferrule.compile(LAYERS, target="cpu")

    def fail():
        with pytest.raises(ferrule.InputError):
            program.run({"x": np.float32([1])})

    assert growth(fail, 5000) < 5000 * 8


def test_compiling_and_freeing_leaks_nothing():
    content, x = LAYERS.SerializeToString(), random(3, 256)
    assert growth(lambda: ferrule.compile(content, target="cpu", threads=1).run({"x": x}), 1000) < 1000 * 8
