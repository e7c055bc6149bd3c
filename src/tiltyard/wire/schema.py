"""Protobuf classes from a table, built at run time in a descriptor pool of their own.

Generated code would tie the package to a range of protobuf releases, and would clash with other
copies of these messages in one process.
"""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

PACKAGE = "communicator_objects"

Schema = Mapping[str, Mapping[int, str]]
"""For each message, its fields by number. A field is "type name", or "type name oneof".

`type[]` is a list, `type{}` is a map with string keys, and `Outer.Inner` is a nested message.
"""

_Field = descriptor_pb2.FieldDescriptorProto
_Message = descriptor_pb2.DescriptorProto


def build(
    schema: Schema, enums: Mapping[str, Sequence[str]] = {}, *, raw: bool = False
) -> SimpleNamespace:
    """Return the message classes and the enums as attributes.

    With `raw`, lists of floats and bools are declared as `bytes`. A packed list has the same
    encoding, so they pass to and from NumPy without a Python object for each number.
    """
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", package=PACKAGE, syntax="proto3")
    for name, values in enums.items():
        numbered = [{"name": value, "number": number} for number, value in enumerate(values)]
        file.enum_type.add(name=name, value=numbered)

    messages: dict[str, _Message] = {}
    for path, fields in schema.items():
        outer, _, own_name = path.rpartition(".")
        siblings = messages[outer].nested_type if outer else file.message_type
        message = messages[path] = siblings.add(name=own_name)
        for number, declaration in fields.items():
            kind, name, *oneof = declaration.split()
            if raw and kind in ("float[]", "bool[]"):
                kind = "bytes"
            if kind.endswith("{}"):
                title = "".join(word[0].upper() + word[1:] for word in name.split("_")) + "Entry"
                entry = message.nested_type.add(name=title, options={"map_entry": True})
                _add_field(entry, 1, "key", "string")
                _add_field(entry, 2, "value", kind.removesuffix("{}"))
                kind = f"{path}.{title}[]"
            field = _add_field(message, number, name, kind)
            if oneof:
                if not message.oneof_decl:
                    message.oneof_decl.add(name=oneof[0])
                field.oneof_index = 0

    pool = descriptor_pool.DescriptorPool()
    built = message_factory.GetMessages([file], pool)
    return SimpleNamespace(
        **{name: built[f"{PACKAGE}.{name}"] for name in schema if "." not in name},
        **{name: EnumTypeWrapper(pool.FindEnumTypeByName(f"{PACKAGE}.{name}")) for name in enums},
    )


def _add_field(message: _Message, number: int, name: str, kind: str) -> _Field:
    label = _Field.LABEL_REPEATED if kind.endswith("[]") else _Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=number, label=label)
    kind = kind.removesuffix("[]")
    if kind[0].islower():
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    else:  # protobuf finds out whether the name is that of a message or of an enum
        field.type_name = f".{PACKAGE}.{kind}"
    return field
