"""Writes the API reference from a descriptor set that has the protos' comments."""

import sys
from collections.abc import Iterator
from pathlib import Path

from google.protobuf import descriptor_pb2 as pb

_PACKAGE = ".memoryd.v1."
_HEAD = """\
<!-- Generated from protos/ by `make generate`. Do not edit. -->
# API reference

The package is `memoryd.v1`. JSON takes a field by the name below or in lowerCamelCase, and writes
64-bit integers as strings and bytes as base64. The server also has gRPC's standard health and
reflection services. To call it, see [clients](clients.md) or [grpcurl](grpcurl.md).
"""

# A declaration's place in its file: pairs of a descriptor's field number and an index.
_Place = tuple[int, ...]


class _Section:
    """One proto file."""

    def __init__(self, file: pb.FileDescriptorProto) -> None:
        self._file = file
        self._comments = {
            tuple(each.path): " ".join(each.leading_comments.split())
            for each in file.source_code_info.location
        }
        stem = Path(file.name).stem
        self.title = file.service[0].name if file.service else f"{stem.capitalize()} types"

    def lines(self) -> Iterator[str]:
        file = self._file
        yield f"\n## {self.title}\n\nFrom [{Path(file.name).name}](../protos/{file.name})."
        for n, service in enumerate(file.service):
            yield from self._service(service, (file.SERVICE_FIELD_NUMBER, n))
        for n, message in enumerate(file.message_type):
            yield from self._message(message, (file.MESSAGE_TYPE_FIELD_NUMBER, n))
        for n, enum in enumerate(file.enum_type):
            yield from self._enum(enum, (file.ENUM_TYPE_FIELD_NUMBER, n))

    def _service(self, service: pb.ServiceDescriptorProto, place: _Place) -> Iterator[str]:
        yield f"\n{self._comments[place]}\n"
        yield _header("Method", "Request", "Response", "Meaning")
        for n, method in enumerate(service.method):
            yield _row(
                f"`{method.name}`",
                "stream " * method.client_streaming + _link(method.input_type),
                "stream " * method.server_streaming + _link(method.output_type),
                self._comments[*place, service.METHOD_FIELD_NUMBER, n],
            )

    def _message(self, message: pb.DescriptorProto, place: _Place) -> Iterator[str]:
        yield f"\n### {message.name}\n\n{self._comments[place]}"
        if message.field:
            yield "\n" + _header("Field", "Type", "Meaning")
        choices: dict[int, list[str]] = {}
        for n, field in enumerate(message.field):
            meaning = self._comments[*place, message.FIELD_FIELD_NUMBER, n]
            yield _row(f"`{field.name}`", _shape(field, message), meaning)
            if field.HasField("oneof_index") and not field.proto3_optional:
                choices.setdefault(field.oneof_index, []).append(f"`{field.name}`")
        for n, names in choices.items():
            meaning = self._comments[*place, message.ONEOF_DECL_FIELD_NUMBER, n]
            yield f"\nOneof `{message.oneof_decl[n].name}` ({', '.join(names)}): {meaning}"

    def _enum(self, enum: pb.EnumDescriptorProto, place: _Place) -> Iterator[str]:
        yield f"\n### {enum.name}\n\n{self._comments[place]}\n"
        yield _header("Value", "Meaning")
        for n, value in enumerate(enum.value):
            yield _row(f"`{value.name}`", self._comments[*place, enum.VALUE_FIELD_NUMBER, n])


def _shape(field: pb.FieldDescriptorProto, message: pb.DescriptorProto) -> str:
    for nested in message.nested_type:
        if nested.options.map_entry and field.type_name.endswith(f".{nested.name}"):
            return "map of {} to {}".format(*map(_type, nested.field))
    if field.label == field.LABEL_REPEATED:
        return f"repeated {_type(field)}"
    return "optional " * field.proto3_optional + _type(field)


def _type(field: pb.FieldDescriptorProto) -> str:
    if field.type_name:
        return _link(field.type_name)
    return pb.FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()


def _link(full_name: str) -> str:
    if not full_name.startswith(_PACKAGE):
        return full_name.lstrip(".")
    name = full_name.removeprefix(_PACKAGE)
    return f"[{name}](#{name.lower()})"


def _header(*names: str) -> str:
    return f"{_row(*names)}\n{'|---' * len(names)}|"


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def reference(contract: pb.FileDescriptorSet) -> str:
    # What a reader wants first is about memories, and last about errors.
    files = sorted(
        contract.file,
        key=lambda file: ("/memory" not in file.name, not file.service, file.name),
    )
    sections = [_Section(file) for file in files]
    contents = [f"- [{s.title}](#{s.title.lower().replace(' ', '-')})" for s in sections]
    return "\n".join([_HEAD, *contents, *(line for s in sections for line in s.lines())]) + "\n"


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    target.write_text(reference(pb.FileDescriptorSet.FromString(source.read_bytes())), "utf-8")
