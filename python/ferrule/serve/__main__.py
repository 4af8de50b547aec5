"""Serves models over the Open Inference Protocol (KServe v2), each under its file's stem.

A MODEL is an ONNX file, a frozen TensorFlow graph or a saved program. To choose the precision or the
shapes, save a program with `ferrule compile -o`.
"""

import argparse
import logging
import signal
import socket
import sys

import uvicorn

import ferrule
from ferrule.serve._application import Server, log
from ferrule.serve._settings import Limits, by_name

GRACE_SECONDS = 25  # Kubernetes kills after 30.


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ferrule-serve", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL")
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--port", type=int, default=8000, help="0 picks a free one (%(default)s)")
    targets = parser.add_mutually_exclusive_group()
    for target in ("gpu", "cpu"):
        targets.add_argument(
            f"--{target}",
            dest="target",
            action="store_const",
            const=target,
            help=f"run on the {target.upper()}",
        )
    add("--threads", type=int, metavar="N", help="for each model on the CPU (all cores)")
    for flag, metavar, default, meaning in [
        ("--max-batch", "ROWS", Limits.max_batch, "the most that requests are joined into; 1 is no batching"),
        ("--max-queue", "N", Limits.max_queue, "the most requests that wait for one model"),
        ("--max-body", "BYTES", Limits.max_body, "the largest request"),
    ]:
        add(flag, type=int, metavar=metavar, default=default, help=f"{meaning} (%(default)s)")
    return parser


def listen(host: str, port: int) -> socket.socket:
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise ferrule.InputError(f"cannot listen on {host}, port {port}: {error}") from None
    log.info("Serving on http://%s:%d", f"[{host}]" if is_ipv6 else host, listener.getsockname()[1])
    return listener


def main() -> int:
    options = parser().parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    # uvicorn takes these over, and raises them again once it has answered what it had accepted.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    try:
        limits = Limits(options.max_batch, options.max_queue, options.max_body)
        programs = {
            name: ferrule.compile(path, target=options.target, threads=options.threads)
            for name, path in by_name(options.models).items()
        }
        application = Server(programs, limits).application()
        listener = listen(options.host, options.port)
    except ferrule.Error as error:
        log.error("error: %s", error)
        return 2 if isinstance(error, ferrule.InputError) else 1
    config = uvicorn.Config(
        application, ws="none", log_level="warning", access_log=False, timeout_graceful_shutdown=GRACE_SECONDS
    )
    uvicorn.Server(config).run([listener])
    return 0


if __name__ == "__main__":
    sys.exit(main())
