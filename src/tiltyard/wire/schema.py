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
"""Message: {number: "type name"}, with the name of a oneof as a third word. `type[]` is a list,
`type{}` a map from strings, and `Outer.Inner` a nested message."""

_Field = descriptor_pb2.FieldDescriptorProto


def build(
    schema: Schema, enums: Mapping[str, Sequence[str]] | None = None, *, raw: bool = False
) -> SimpleNamespace:
    """The classes and enums by name.

    With `raw`, lists of floats and bools are declared as `bytes`. A packed list has the same
    encoding, so they pass to and from NumPy without a Python object for each number.
    """
    enums = enums or {}
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", package=PACKAGE, syntax="proto3")
    for name, values in enums.items():
        file.enum_type.add(
            name=name, value=[{"name": v, "number": i} for i, v in enumerate(values)]
        )

    def add_field(
        message: descriptor_pb2.DescriptorProto, number: int, name: str, kind: str
    ) -> _Field:
        label = _Field.LABEL_REPEATED if kind.endswith("[]") else _Field.LABEL_OPTIONAL
        field, kind = (
            message.field.add(name=name, number=number, label=label),
            kind.removesuffix("[]"),
        )
        if kind[0].islower():
            field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
        else:
            field.type = _Field.TYPE_ENUM if kind in enums else _Field.TYPE_MESSAGE
            field.type_name = f".{PACKAGE}.{kind}"
        return field

    made: dict[str, descriptor_pb2.DescriptorProto] = {}
    for path, fields in schema.items():
        outer, _, own = path.rpartition(".")
        made[path] = message = (made[outer].nested_type if outer else file.message_type).add(
            name=own
        )
        for number, declaration in fields.items():
            kind, name, *oneof = declaration.split()
            if raw and kind in ("float[]", "bool[]"):
                kind = "bytes"
            if kind.endswith("{}"):
                title = "".join(word[0].upper() + word[1:] for word in name.split("_")) + "Entry"
                entry = message.nested_type.add(name=title, options={"map_entry": True})
                add_field(entry, 1, "key", "string")
                add_field(entry, 2, "value", kind.removesuffix("{}"))
                kind = f"{path}.{title}[]"
            field = add_field(message, number, name, kind)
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
