"""Small libraries that stand in for a profiler and for NVIDIA's driver, and one that hides others."""

import atexit
import functools
import subprocess
import tempfile
from pathlib import Path

FOLDER = tempfile.TemporaryDirectory(prefix="ferrule-mocks-")
atexit.register(FOLDER.cleanup)

# NVTX calls InitializeInjectionNvtx2, which asks for the table of its second core module and fills it in.
PROFILER = r"""
#include <cstdint>
#include <cstdio>
struct Event { uint32_t first_fields[6]; uint64_t payload; int32_t kind; const char* text; };
struct Callbacks { size_t size; int (*table_of)(int module, void**** table, unsigned* size); };
static const void* create(const char* name) { return name; }
static int push(const char* domain, const Event* e) { return printf("NVTX %s > %s\n", domain, e->text); }
static int pop(const char* domain) { return printf("NVTX %s < \n", domain); }
extern "C" int InitializeInjectionNvtx2(const Callbacks* (*exported)(uint32_t)) {
  void*** table;
  unsigned size;
  exported(1)->table_of(5, &table, &size);
  *table[4] = (void*)push, *table[5] = (void*)pop, *table[12] = (void*)create;
  return 1;
}
"""

DRIVER = r"""
#include <cstdlib>
#include <cstring>
static int number(const char* name) { return atoi(getenv(name)); }
extern "C" {
int cuInit(unsigned) { return number("MOCK_STATUS"); }
int cuDriverGetVersion(int* version) { return *version = number("MOCK_VERSION"), 0; }
int cuGetErrorName(int, const char** name) { return *name = "SOME_ERROR", 0; }
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char* name, int, int) { return strcpy(name, "Mock card"), 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return *bytes = size_t{1} << 33, 0; }
int cuDeviceGetAttribute(int* value, int which, int) {
  return *value = which == 75 ? number("MOCK_MAJOR") : which == 16 ? 40 : 0, 0;
}
}
"""

HIDER = r"""
#include <dlfcn.h>
#include <cstdlib>
#include <cstring>
extern "C" void* dlopen(const char* path, int mode) {
  const bool hides = path && strstr(path, getenv("MOCK_HIDDEN"));
  return ((decltype(&dlopen))dlsym(RTLD_NEXT, "dlopen"))(hides ? "libhidden.so" : path, mode);
}
"""


@functools.cache
def library(name, source):
    path = Path(FOLDER.name) / name / name
    path.parent.mkdir()
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", path, "-ldl"], input=source, text=True, check=True
    )
    return path


def without(name):
    """The variables under which no library with this in its name can be loaded."""
    return {"LD_PRELOAD": str(library("hider.so", HIDER)), "MOCK_HIDDEN": name}


def with_driver(status=0, version=99000, major=9):
    """It describes two cards, and can run nothing on them."""
    folder = library("libcuda.so.1", DRIVER).parent
    return {
        "LD_LIBRARY_PATH": str(folder),
        "MOCK_STATUS": str(status),
        "MOCK_VERSION": str(version),
        "MOCK_MAJOR": str(major),
    }


def nvtx_ranges(ferrule, *words):
    """For each range in the domain Ferrule, its name after those of the ranges around it."""
    lines = ferrule(
        *words, env={"NVTX_INJECTION64_PATH": str(library("profiler.so", PROFILER))}
    ).stdout.split("\n")
    ranges, path = [], []
    for event in (line.removeprefix("NVTX Ferrule ") for line in lines if line.startswith("NVTX Ferrule ")):
        path = [*path, event[2:]] if event.startswith(">") else path[:-1]
        ranges += [path] * event.startswith(">")
    assert path == []
    return ranges
