"""The project's own checks: the layer rule, clang-tidy's cache key and the coverage report."""

import json

from scripts import check_layers, coverage_report, tidy


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_layers_include_only_from_earlier_ones(tmp_path):
    files = {
        "CMakeLists.txt": "ferrule_layer(low)\nadd_subdirectory(target/high)\n",
        "low/a.hpp": "#include <vector>\n",
        "low/b.cpp": '#include "low/a.hpp"\n#include "target/high/c.hpp"\n',
        "low/relative.cpp": '#include "../target/high/c.hpp"\n',
        "target/high/c.hpp": '#include "low/a.hpp"\n',
        "stray/d.cpp": "",
    }
    write_tree(tmp_path / "src", files)
    blamed = [line.split(":")[0] for line in check_layers.violations(tmp_path / "src")]
    assert blamed == ["src/low/b.cpp", "src/low/relative.cpp", "src/stray/d.cpp"]


def test_tidy_key_follows_headers_flags_and_version(tmp_path):
    write_tree(tmp_path, {"a.cpp": '#include "b.hpp"', "src/b.hpp": '#include "c.hpp"', "src/c.hpp": ""})
    unit = tidy.Unit(tmp_path / "a.cpp", [f"-I{tmp_path}/src"])
    key = unit.key("22")
    assert unit.key("22") == key
    assert unit.key("23") != key
    assert tidy.Unit(unit.source, [*unit.arguments, "-DX"]).key("22") != key
    write_tree(tmp_path, {"src/c.hpp": "int x;"})
    assert unit.key("22") != key


def test_coverage_counts_a_line_once_and_gpu_files_apart(tmp_path):
    def entry(name, *counts):
        return {"file": name, "lines": [{"line_number": line, "count": count} for line, count in counts]}

    template = entry("src/base/a.hpp", (1, 0), (1, 5), (2, 1), (3, 0))
    card = entry("src/target/cuda/driver/card.cpp", (1, 0))
    (tmp_path / "lines.json").write_text(json.dumps({"files": [template, card]}))
    files, changed = coverage_report.files_of(tmp_path / "lines.json"), coverage_report.File("abc", 1, 2)
    text, is_met = coverage_report.summarise(files, changed)
    assert (
        not is_met and "**66.6% (2 of 3 lines)**, below" in text and "abc: **50.0% (1 of 2 lines)**" in text
    )
    assert "card.cpp" in text.partition("Only a GPU")[2]
    assert coverage_report.summarise([*files, coverage_report.File("src/b.cpp", 91, 97)], changed)[1]
