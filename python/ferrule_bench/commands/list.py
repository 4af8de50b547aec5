"""Show the rows and the groups."""

import argparse

from ferrule_bench.markdown import table
from ferrule_bench.zoo import GROUPS, Row, rows_called


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rows", nargs="*", default=["accuracy"], metavar="ROW", help="or a group")


def cells(row: Row) -> list[str]:
    form = "TensorFlow" if row.network.exporter == "tensorflow" else "ONNX"
    shape = "x".join(map(str, row.network.inputs[0].shape_at(row.batch)))
    return [row.name, str(row.batch), row.precision, form, row.network.name, shape, row.note]


def main(options: argparse.Namespace) -> int:
    rows = [row for name in options.rows for row in rows_called(name)]
    print(table(["Row", "Batch", "Precision", "Format", "Network", "First input", "Note"], map(cells, rows)))
    print(f"\nGroups: {', '.join(GROUPS)}")
    return 0
