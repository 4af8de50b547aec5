"""A peer's process. It calls the methods that arrive on a socket, and ends with the first exception."""

import importlib
import sys
from multiprocessing.connection import Connection

from ferrule_bench.errors import RowError


def serve(module: str, connection: Connection) -> None:
    job = connection.recv()
    peer = importlib.import_module(f"ferrule_bench.peers.{module}").Engine(job)
    while True:
        method, arguments = connection.recv()
        connection.send(getattr(peer, method)(*arguments))


if __name__ == "__main__":
    try:
        serve(sys.argv[1], Connection(int(sys.argv[2])))
    except RowError as error:
        sys.exit(str(error))
