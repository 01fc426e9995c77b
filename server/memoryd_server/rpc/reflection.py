"""Server reflection that keeps the protos' comments, which Python's descriptors drop."""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from grpc_reflection.v1alpha import reflection


class Reflection(reflection.ReflectionServicer):
    def __init__(self, service_names: Iterable[str]) -> None:
        super().__init__(list(service_names))
        contract = FileDescriptorSet.FromString(
            (files(__package__) / "contract.binpb").read_bytes()
        )
        self._commented = {file.name: file.SerializeToString() for file in contract.file}

    def ServerReflectionInfo(self, request_iterator: Any, context: Any) -> Iterator[Any]:
        for response in super().ServerReflectionInfo(request_iterator, context):
            found = response.file_descriptor_response.file_descriptor_proto
            for position, file in enumerate(found):
                name = FileDescriptorProto.FromString(file).name
                found[position] = self._commented.get(name, file)
            yield response
