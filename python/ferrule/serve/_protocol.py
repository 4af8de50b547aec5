"""The messages of the Open Inference Protocol, with its extension for binary tensors."""

import codecs
from collections.abc import Sequence
from typing import Annotated, Any

import orjson
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError
from starlette.responses import Response

from ferrule._errors import InputError, unknown
from ferrule._program import Port, Program
from ferrule._rows import Array
from ferrule.serve import _tensors

HEADER_LENGTH = "Inference-Header-Content-Length"
VERSION = "1"  # Of every model.


class Parameters(BaseModel):
    """Of a request or of one of its tensors. Others, such as Triton's priority, are ignored."""

    binary_data_size: NonNegativeInt | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False
    # To ignore these would be to answer another question.
    classification: Any = None
    shared_memory_region: Any = None


class Input(BaseModel):
    name: str
    datatype: str
    shape: Annotated[list[Annotated[int, Field(ge=0, lt=2**63)]], Field(max_length=32, fail_fast=True)]
    data: list[Any] | None = None
    parameters: Parameters | None = None


class Output(BaseModel):
    name: str
    parameters: Parameters | None = None


class Inference(BaseModel):
    id: str | None = None
    inputs: Annotated[list[Input], Field(fail_fast=True)]
    outputs: Annotated[list[Output] | None, Field(fail_fast=True)] = None
    parameters: Parameters | None = None


class Request:
    """A request that suits the program's names and types. Shapes are the program's to check."""

    def __init__(self, program: Program, body: bytes, header_length: str | None) -> None:
        message, binary = _parse(body, header_length)
        self.id = message.id
        self.inputs = _inputs(message.inputs, binary, program.inputs)
        self._outputs = _wanted_outputs(message, program.outputs)

    def response(self, model: str, results: Sequence[Array]) -> Response:
        outputs, blobs = [], []
        for name, (position, is_binary) in self._outputs.items():
            array = results[position]
            output: dict[str, Any] = {
                "name": name,
                "datatype": _tensors.DATATYPES[array.dtype],
                "shape": array.shape,
            }
            if is_binary:
                blobs.append(_tensors.to_bytes(array))
                outputs.append(output | {"parameters": {"binary_data_size": array.nbytes}})
            else:
                outputs.append(output | {"data": _tensors.to_json(array)})
        message = {"model_name": model, "model_version": VERSION, "outputs": outputs}
        if self.id is not None:
            message["id"] = self.id
        text = orjson.dumps(message, option=orjson.OPT_SERIALIZE_NUMPY)
        if not blobs:
            return Response(text, media_type="application/json")
        headers = {HEADER_LENGTH: str(len(text))}
        return Response(b"".join([text, *blobs]), headers=headers, media_type="application/octet-stream")


def metadata(name: str, program: Program) -> dict[str, Any]:
    def described(port: Port) -> dict[str, Any]:
        if port.dtype is not None and port.dtype not in _tensors.DATATYPES:
            raise InputError(
                f'model "{name}": "{port.name}" is {port.dtype}, which the protocol cannot carry'
            )
        shape = [-1] if port.shape is None else [-1 if isinstance(size, str) else size for size in port.shape]
        return {"name": port.name, "datatype": _tensors.DATATYPES.get(port.dtype, ""), "shape": shape}

    return {
        "name": name,
        "versions": [VERSION],
        "platform": "ferrule",
        "inputs": [described(port) for port in program.inputs],
        "outputs": [described(port) for port in program.outputs],
    }


def configuration(metadata: dict[str, Any]) -> dict[str, Any]:
    """The same in Triton's words, where many of its clients look. A batch size of 0 means whole shapes."""

    def described(port: dict[str, Any]) -> dict[str, Any]:
        return {
            "name": port["name"],
            "data_type": f"TYPE_{port['datatype'] or 'INVALID'}",
            "dims": port["shape"],
        }

    ports = {side: [described(port) for port in metadata[f"{side}s"]] for side in ("input", "output")}
    return {"name": metadata["name"], "platform": metadata["platform"], "max_batch_size": 0} | ports


def _parse(body: bytes, header_length: str | None) -> tuple[Inference, memoryview]:
    length = len(body)
    if header_length is not None:
        if not (header_length.isdecimal() and len(header_length) < 20 and int(header_length) <= length):
            raise InputError(f"{HEADER_LENGTH} is {header_length!r}, but the body has {length} bytes")
        length = int(header_length)
    try:
        message = Inference.model_validate_json(body[:length].removeprefix(codecs.BOM_UTF8), strict=True)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise InputError(f"{'.'.join(map(str, first['loc'])) or 'the request'}: {first['msg']}") from None
    return message, memoryview(body)[length:]


def _inputs(given: list[Input], binary: memoryview, ports: Sequence[Port]) -> dict[str, Array]:
    datatypes = {port.name: _tensors.DATATYPES.get(port.dtype) for port in ports}
    arrays, offset = {}, 0
    for tensor in given:
        if tensor.name not in datatypes:
            raise unknown("input", tensor.name[:200], datatypes)
        try:
            if tensor.name in arrays:
                raise InputError("it is given twice")
            size = _checked(tensor.parameters).binary_data_size
            data = None if size is None else binary[offset : offset + size]
            if data is not None and len(data) != size:
                raise InputError(f"binary_data_size is {size}, but the body has only {len(data)} more bytes")
            arrays[tensor.name] = _array(tensor, data, datatypes[tensor.name])
            offset += size or 0
        except InputError as error:
            raise InputError(f'input "{tensor.name}": {error}') from None
    if offset < len(binary):
        raise InputError(f"the last {len(binary) - offset} bytes of the body belong to no input")
    if missing := [name for name in datatypes if name not in arrays]:
        raise InputError(f"these inputs are missing: {missing}")
    return {name: arrays[name] for name in datatypes}


def _array(tensor: Input, binary: memoryview | None, datatype: str | None) -> Array:
    allowed = [datatype] if datatype else list(_tensors.DTYPES)
    if tensor.datatype not in allowed:
        raise InputError(f"its datatype must be {' or '.join(allowed)}, not {tensor.datatype!r:.40}")
    if binary is not None and tensor.data is None:
        return _tensors.from_bytes(binary, tensor.datatype, tensor.shape)
    if binary is None and tensor.data is not None:
        return _tensors.from_json(tensor.data, tensor.datatype, tensor.shape)
    raise InputError("it needs either data or the parameter binary_data_size")


def _wanted_outputs(message: Inference, ports: Sequence[Port]) -> dict[str, tuple[int, bool]]:
    """By name: the position among the program's outputs, and whether to send it as bytes."""
    positions = {port.name: position for position, port in enumerate(ports)}
    by_default = _checked(message.parameters).binary_data_output
    if not message.outputs:
        return {name: (position, by_default) for name, position in positions.items()}
    wanted = {}
    for output in message.outputs:
        if output.name not in positions:
            raise unknown("output", output.name[:200], positions)
        is_binary = _checked(output.parameters).binary_data
        wanted[output.name] = positions[output.name], by_default if is_binary is None else is_binary
    return wanted


def _checked(parameters: Parameters | None) -> Parameters:
    for name in ("classification", "shared_memory_region"):
        if getattr(parameters, name, None):
            raise InputError(f"the parameter {name} belongs to an extension that this server lacks")
    return parameters or Parameters()
