"""The installed C library, and the examples that are built against it."""

import re
import subprocess

import pytest

from tests.python.conftest import BINARY, ROOT, command_environment

STRICT = "-Wall -Wextra -Wpedantic -Wconversion -Werror"


def output_of(*command):
    result = subprocess.run(command, env=command_environment(), capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place and used in another."""
    folder = tmp_path_factory.mktemp("package")
    output_of("cmake", "--install", BINARY.parents[1], "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def library(prefix):
    return next(prefix.rglob("libferrule.so"))


def build_example(name, prefix, folder, *settings):
    source = ROOT / "examples" / name
    output_of("cmake", "-G", "Ninja", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}", *settings)
    output_of("cmake", "--build", folder)


def test_exactly_the_headers_are_exported(library):
    header = "".join(path.read_text() for path in (ROOT / "include/ferrule").glob("*.h"))
    declared = re.findall(r"^FERRULE_API [^(]*\b(ferrule_\w+)\(", header, re.MULTILINE)
    exported = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert len(declared) > 50
    assert sorted(exported) == sorted(declared)


def test_nothing_points_outside_the_prefix(prefix, library):
    assert "soname: [libferrule.so.0]" in output_of("readelf", "--dynamic", library)
    for file in (library, prefix / "bin/ferrule"):
        needs = output_of("ldd", file)
        assert "not found" not in needs
        assert str(ROOT) not in needs.replace(str(prefix), "")
    assert not [file for file in prefix.rglob("*.cmake") if re.search("/first|/build", file.read_text())]
    assert "Median time" in output_of(prefix / "bin/ferrule", "perf", "--test", "--cpu")


def test_cpp_example(prefix, tmp_path):
    # As one of the program's own headers, of which the compiler reports every warning.
    strict = f"-DCMAKE_CXX_FLAGS={STRICT}", "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON", "-DCMAKE_CXX_STANDARD=17"
    build_example("cpp", prefix, tmp_path, *strict)
    assert output_of(tmp_path / "read_digit", ROOT / "examples/digits/digits.onnx").startswith("It is a 3,")


def test_custom_operator_example_in_c99(prefix, tmp_path):
    strict = f"-DCMAKE_C_FLAGS=-std=c99 {STRICT}", "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON"
    build_example("custom_operator", prefix, tmp_path, *strict)
    printed = output_of(tmp_path / "difference", ROOT / "examples/custom_operator/changes.onnx")
    assert printed.split() == ["1", "3", "4", "7"]
