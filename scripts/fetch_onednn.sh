#!/bin/sh
# Unpacks Intel's wheels of oneDNN into .deps/onednn, unless this version is already there.
set -eu

version=2023.2.0 # oneDNN 3.2
deps=$(cd "$(dirname "$0")/.." && pwd)/.deps
target=$deps/onednn
[ "$(cat "$target/version" 2>/dev/null)" = $version ] && exit 0

mkdir -p "$deps"
work=$(mktemp -d "$deps/onednn.XXXXXX")
trap 'rm -rf "$work"' EXIT

echo "Fetching oneDNN"
python=python3
# Within `pip install`, this would hide pip.
unset PYTHONPATH
# Debian's Python has pip only inside a virtual environment.
if ! $python -c 'import pip' 2>/dev/null; then
  $python -m venv "$work/venv"
  python=$work/venv/bin/python
fi
"$python" -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: --dest "$work" \
  onednn-cpu-gomp==$version onednn-devel-cpu-gomp==$version
for wheel in "$work"/*.whl; do "$python" -m zipfile -e "$wheel" "$work"; done

# The wheel holds the library three times, under each of its names.
mkdir -p "$work/onednn/lib"
mv "$work"/onednn_cpu_gomp-*.data/data/lib/libdnnl.so.3 "$work/onednn/lib"
mv "$work"/onednn_cpu_gomp-*.data/data/share "$work"/onednn_devel_cpu_gomp-*.data/data/include "$work/onednn"
echo $version >"$work/onednn/version"
rm -rf "$target"
mv "$work/onednn" "$target"
