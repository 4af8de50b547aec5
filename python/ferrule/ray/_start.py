"""Starts Ray. It has no public switches for staying on one machine, so all that is private to it is here."""

import ipaddress
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import ray


def init(address: str | None = None, **options: Any) -> None:
    """Joins the cluster at `address` or $RAY_ADDRESS. With neither, starts Ray here, on loopback alone.

    Does nothing if Ray has been initialised. The options are those of `ray.init`.
    """
    if ray.is_initialized():
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if address != "local":
        ray.init(address, **options)
        return
    with on_loopback():
        ray.init(address, include_dashboard=False, **options)


@contextmanager
def on_loopback() -> Iterator[None]:
    """Nodes that start within this listen on loopback, and call no one."""
    # Without clusters, Ray does not learn its address from the route to a public name server.
    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # With no dashboard this process only reports usage. Told not to, it still asks three clouds'
        # metadata services where it is.
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def keep_replica_on_loopback() -> None:
    """After its constructor, each replica of Ray Serve opens a port for other replicas on all interfaces."""
    if ipaddress.ip_address(host := ray.util.get_node_ip_address()).is_loopback:
        from ray.serve._private import replica

        add_port, address = replica.add_port_to_grpc_server, f"[{host}]:0" if ":" in host else f"{host}:0"
        replica.add_port_to_grpc_server = lambda server, _: add_port(server, address)
