"""Reads a request's body, up to a limit."""

import zlib

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


async def read(request: Request, limit: int) -> bytes:
    """The limit holds both before and after decompression."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise HTTPException(415, f"Content-Encoding must be gzip or deflate, not {encoding!r}")
    _check_size(int(request.headers.get("content-length", 0)), limit)
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            size += len(chunk)
            _check_size(size, limit)
            chunks.append(chunk)
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    body = b"".join(chunks)
    return body if encoding == "identity" else _decompressed(body, encoding, limit)


def _decompressed(body: bytes, encoding: str, limit: int) -> bytes:
    stream = zlib.decompressobj(GZIP_OR_ZLIB)
    try:
        body = stream.decompress(body, limit + 1)
    except zlib.error as error:
        raise HTTPException(400, f"the body is not {encoding}: {error}") from None
    _check_size(len(body), limit)
    if not stream.eof or stream.unused_data:
        raise HTTPException(400, f"the body is not one whole {encoding} stream")
    return body


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"the body is larger than the limit of {limit} bytes")
