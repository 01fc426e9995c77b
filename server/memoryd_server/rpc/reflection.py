"""Server reflection that keeps the protos' comments, which Python's descriptors drop."""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_reflection.v1alpha import reflection


class Reflection(reflection.ReflectionServicer):
    def __init__(self, service_names: Iterable[str]) -> None:
        self._services = list(service_names)
        super().__init__(self._services)
        contract = FileDescriptorSet.FromString(
            (files(__package__) / "contract.binpb").read_bytes()
        )
        self._commented = {file.name: file.SerializeToString() for file in contract.file}

    def _widen(self, request: Any) -> Any:
        """Python cannot look up a method by name, but its service is in the same file."""
        service = request.file_containing_symbol.rpartition(".")[0]
        if service in self._services:
            request.file_containing_symbol = service
        return request

    def ServerReflectionInfo(self, request_iterator: Any, context: Any) -> Iterator[Any]:
        for response in super().ServerReflectionInfo(map(self._widen, request_iterator), context):
            found = response.file_descriptor_response.file_descriptor_proto
            for position, file in enumerate(found):
                name = FileDescriptorProto.FromString(file).name
                found[position] = self._commented.get(name, file)
            yield response
