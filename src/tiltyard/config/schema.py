"""The settings as a JSON Schema for editors, and that schema as a page of the manual."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic.json_schema import models_json_schema

from tiltyard.config.flags import FLAGS, spelling
from tiltyard.config.parameters import SAMPLERS
from tiltyard.config.run import RunOptions
from tiltyard.config.section import Section
from tiltyard.config.trainers import TRAINERS

Schema = dict[str, Any]

_HYPERPARAMETERS = {name: traits.hyperparameters for name, traits in TRAINERS.items()}
_NULL = {"type": "null"}  # a key with nothing after it keeps its default
# YAML 1.1 takes 3e-4 for text, and YAML 1.2 does 1_000.
_NUMBER_AS_TEXT = {"type": "string", "pattern": r"^[-+]?[0-9_]*\.?[0-9_]*([eE][-+]?[0-9]+)?$"}
_OPEN = ("Hyperparameters", "SamplerParameters")  # another key says which kind they are


def json_schema() -> Schema:
    """A draft 7 schema that accepts what the reader does: pydantic's own, made more lenient."""
    roots: list[type[Section]] = [RunOptions, *_HYPERPARAMETERS.values(), *SAMPLERS.values()]
    _, schema = models_json_schema(
        [(model, "validation") for model in roots], ref_template="#/definitions/{model}"
    )
    kinds = schema["$defs"]
    sections = {kind.__name__: kind for kind in _subclasses(Section)}
    for name in kinds.keys() & sections.keys():
        kinds[name] = _section(sections[name], kinds[name])
    for name in _OPEN:
        kinds[name] = {"type": "object"}
    _choose(kinds["BehaviorSettings"], "trainer_type", "hyperparameters", _HYPERPARAMETERS)
    _choose(kinds["SamplerSettings"], "sampler_type", "sampler_parameters", SAMPLERS)
    number = [{"type": "number"}, _NUMBER_AS_TEXT]
    kinds["SamplerSettings"] = {"anyOf": [kinds["SamplerSettings"], *number]}
    kinds["ParameterSettings"] = {"anyOf": [kinds["ParameterSettings"], _ref("SamplerSettings")]}
    kinds["Range"] = {"anyOf": [kinds["Range"], {"type": "array", "minItems": 1}]}
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Tiltyard settings"}
    return {**header, **kinds.pop("RunOptions"), "definitions": kinds}


def reference() -> str:
    """The page docs/settings.md, with a table for each section."""
    schema = json_schema()
    places: dict[str, list[str]] = {}
    _walk(schema, "", schema["definitions"], places)
    lines = [
        "# Settings",
        "",
        "Every key of the [configuration](configuration.md). `tiltyard schema --markdown` writes",
        "this page from the classes that read the file.",
    ]
    for name, (first, *others) in {"": ["The top level"], **places}.items():
        kind = schema["definitions"][name] if name else schema
        section = kind.get("anyOf", [kind])[0]
        if keys := section.get("properties"):
            lines += ["", f"## {first[0].upper()}{first[1:]}", ""]
            if others:
                lines += [f"Also in {', '.join(others)}.", ""]
            lines += ["| Key | Default | Meaning |", "|---|---|---|"]
            required = section.get("required", ())
            lines += [_row(key, each, key in required) for key, each in keys.items()]
    return "\n".join(lines) + "\n"


def _section(model: type[Section], made: Schema) -> Schema:
    """Rewrite the schema that pydantic has `made` for one section."""
    descriptions = _descriptions(model)
    keys = {}
    for key, given in made.get("properties", {}).items():
        forms = [_lenient(form) for form in given.get("anyOf", [given]) if form != _NULL]
        if any(form.get("type") in ("number", "integer") for form in forms):
            forms.append(_NUMBER_AS_TEXT if key != "stop_after" else {"type": "string"})
        keys[key] = {"description": descriptions[key], "anyOf": [*forms, _NULL]}
        if not isinstance(given.get("default"), dict | None):
            keys[key]["default"] = given["default"]
    extra = made.get("additionalProperties", False)
    required = {"required": made["required"]} if "required" in made else {}
    return {"type": "object", "properties": keys, "additionalProperties": extra} | required


def _lenient(form: Schema) -> Schema:
    """Any scalar can be read as text, and an empty entry has the defaults."""
    bounds = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum"}
    form = {bounds.get(k, k): v for k, v in form.items() if k not in ("title", "default")}
    if form.get("type") == "string" and "enum" not in form:
        form["type"] = ["string", "number", "boolean"]
    if "prefixItems" in form:
        form["items"] = form.pop("prefixItems")[0]
    if "items" in form:
        form["items"] = _lenient(form["items"])
    if isinstance(form.get("additionalProperties"), dict):
        form["additionalProperties"] = {"anyOf": [form["additionalProperties"], _NULL]}
    return form


def _choose(kind: Schema, selector: str, key: str, choices: dict[str, Any]) -> None:
    """Make the schema of `key` depend on the value of `selector`."""

    def chosen(name: str) -> Schema:
        return {"properties": {selector: {"const": name}}, "required": [selector]}

    def one_of(*models: type) -> Schema:
        return {"properties": {key: {"anyOf": [*(_ref(m.__name__) for m in models), _NULL]}}}

    kind["allOf"] = [{"if": chosen(name), "then": one_of(each)} for name, each in choices.items()]
    # Without the selector it may be inherited, from `default_settings`.
    kind["allOf"] += [{"if": {"required": [selector]}, "else": one_of(*choices.values())}]


def _descriptions(model: type[Section]) -> dict[str, str]:
    """The docstrings of its fields. A key that has a flag is described by that."""
    descriptions: dict[str, str] = {}
    for name, flag in FLAGS.items():
        if flag.section and RunOptions.model_fields[flag.section].annotation is model:
            descriptions.setdefault(flag.key or name, f"`{spelling(name)}`: {flag.help}.")
    for kind in reversed(model.__mro__[: model.__mro__.index(Section)]):
        definition = ast.parse(inspect.getsource(kind)).body[0]
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                    descriptions[key] = text
    return descriptions


def _walk(node: Any, place: str, kinds: Schema, places: dict[str, list[str]]) -> None:
    """Notes, for each kind of section, the keys that lead to it."""
    if isinstance(node, list):
        for each in node:
            _walk(each, place, kinds, places)
    elif isinstance(node, dict) and "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        known = name in places
        if place not in places.setdefault(name, []):
            places[name].append(place)
        if not known:
            _walk(kinds[name], place, kinds, places)
    elif isinstance(node, dict):
        for key, each in node.get("properties", {}).items():
            _walk(each, f"`{key}`", kinds, places)
        for rule in (rule for rule in node.get("allOf", ()) if "then" in rule):
            (choice,) = rule["if"]["properties"].values()
            ((key, each),) = rule["then"]["properties"].items()
            _walk(each, f"`{key}` of `{choice['const']}`", kinds, places)
        _walk(node.get("anyOf"), place, kinds, places)
        for entry in ("additionalProperties", "items"):
            _walk(node.get(entry), f"an entry of {place}", kinds, places)


def _row(key: str, schema: Schema, required: bool) -> str:
    default = f"`{json.dumps(schema['default'])}`".replace('"', "") if "default" in schema else ""
    choices = ", ".join(f"`{choice}`" for choice in schema["anyOf"][0].get("enum", ()))
    meaning = f"{schema['description']} One of {choices}." if choices else schema["description"]
    return f"| `{key}` | {'required' if required else default} | {meaning} |"


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _subclasses(kind: type[Section]) -> Iterator[type[Section]]:
    for child in kind.__subclasses__():
        yield child
        yield from _subclasses(child)
