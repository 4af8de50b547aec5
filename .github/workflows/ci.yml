name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

env:
  BASE: ${{ github.event.pull_request.base.sha || github.event.before }}

jobs:
  check:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        name: [test, comparison, coverage]
    steps:
      - name: Install what the checkout needs
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git make python3 zstd
          git config --global --add safe.directory "$GITHUB_WORKSPACE"

      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false

      - name: Choose the base commit
        # A first push and a forced one name none that exists.
        run: git cat-file -e "$BASE^{commit}" || echo "BASE=$(git rev-parse HEAD^)" >>"$GITHUB_ENV"

      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/ferrule-tidy
          key: ${{ matrix.name }}-${{ github.sha }}
          restore-keys: ${{ matrix.name }}-

      - name: Test and lint
        if: matrix.name == 'test'
        run: .ci/run

      - name: Compare speed with the base
        if: matrix.name == 'comparison'
        run: |
          status=0
          scripts/compare "$BASE" || status=$?
          cat build/compare/summary.md >>"$GITHUB_STEP_SUMMARY"
          # 3 asks for a look at the table, and does not fail the job.
          ((status == 0 || status == 3))

      - name: Measure coverage
        if: matrix.name == 'coverage'
        run: |
          status=0
          make coverage BASE="$BASE" || status=$?
          cat build-coverage/report/summary.md >>"$GITHUB_STEP_SUMMARY"
          exit "$status"
