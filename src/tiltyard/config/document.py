"""Reads YAML into plain dicts and lists whose keys know their line.

Scalars stay text, and the schema gives them their types. So `3e-4` and `5.0e5` are numbers where a
number is wanted, a run named `1.10` keeps its zero, and no YAML tag ever constructs an object.
"""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

import yaml

from tiltyard.core.errors import ConfigError
from tiltyard.core.output import printable

log = logging.getLogger(__name__)

Tree = dict[str, Any]
"""A configuration, or a section of one, before it is validated."""

MAX_BYTES = 256 * 1024
MAX_VALUES = 100_000  # with aliases expanded
MAX_DEPTH = 32

_WINDOWS_PATH = "Write a Windows path without double quotes, or with forward slashes."
_NO_BREAK = "\N{NO-BREAK SPACE}"
_HINTS = {
    _NO_BREAK: "The line has a no-break space, as copied from a web page. Type a plain space.",
    "'`'": "Remove the ``` lines that came along when this was copied.",
    "'\\t'": "Indent with spaces, not tabs.",
    "expected escape": _WINDOWS_PATH,
    "unknown escape": _WINDOWS_PATH,
    "could not find expected ':'": "Each line needs the form `key: value`.",
    "mapping values are not allowed": "Check the indentation, and the colon of the line above.",
    "expected <block end>": "Check the indentation.",
}


class Key(str):
    """A key that remembers where it was written: a file and a line, or a flag."""

    where: str

    def __new__(cls, text: str, where: str = "Settings") -> Self:
        key = super().__new__(cls, text)
        key.where = where
        return key


def where(key: object, otherwise: str = "Settings") -> str:
    """Where a key was written, for a message."""
    return key.where if isinstance(key, Key) else otherwise


def where_in(tree: Mapping[str, Any], name: object, otherwise: str = "Settings") -> str:
    """Where the key `name` of `tree` was written."""
    return where(next(key for key in tree if key == name), otherwise)


def without(tree: Mapping[str, Any] | None, keys: Collection[str]) -> Tree:
    """A copy of `tree` without these keys."""
    return {key: value for key, value in (tree or {}).items() if key not in keys}


def overlay(base: Mapping[str, Any], over: Tree) -> Tree:
    """Like `base | over`, except that a key that both have keeps its line in `over`."""
    return without(base, over) | over


def as_yaml(tree: Any) -> str:
    """Write what `read` gave as YAML again, with each scalar as it was typed."""
    resolver = yaml.resolver.Resolver()

    def node(value: Any) -> yaml.Node:
        if isinstance(value, dict):
            pairs = [(node(k), node(v)) for k, v in value.items()]
            return yaml.MappingNode(resolver.DEFAULT_MAPPING_TAG, pairs, flow_style=False)
        if isinstance(value, list):
            items = list(map(node, value))
            return yaml.SequenceNode(resolver.DEFAULT_SEQUENCE_TAG, items, flow_style=False)
        text = "null" if value is None else str(value)
        tag = resolver.resolve(yaml.ScalarNode, text, (True, False))
        quoted = value is not None and tag.endswith(":null")
        style = None if printable(text) == text else '"'  # the only one that has escapes
        return yaml.ScalarNode(resolver.DEFAULT_SCALAR_TAG if quoted else tag, text, style=style)

    text: str = yaml.serialize(node(tree), Dumper=yaml.SafeDumper, allow_unicode=True)
    return printable(text)


def read(path: Path) -> Tree:
    """Read a YAML or JSON file, or raise a `ConfigError` that says what is wrong with it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the configuration {path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path} is larger than a configuration may be ({MAX_BYTES:,} bytes).")
    if path.suffix.lower() == ".json":  # YAML is JSON too, but for the tabs between its tokens
        data = data.replace(b"\t", b" ")
    try:
        root = yaml.compose(data, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise ConfigError(_syntax_error(path, data, error)) from error
    except yaml.reader.ReaderError as error:
        if error.encoding == "unicode" and error.character:  # with zeros it is another encoding
            raise ConfigError(
                f"{path} has the control character U+{error.character:04X}, after "
                f"{error.position:,} characters. Remove it."
            ) from error
        raise ConfigError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.") from error
    except RecursionError:
        raise ConfigError(f"{path} is nested more than {MAX_DEPTH} levels deep.") from None
    document = None if root is None else _Builder(path).build(root, depth=0)
    if not isinstance(document, dict | None):
        raise ConfigError(f"{path} is not a configuration: expected keys such as `behaviors:`.")
    if not document:
        log.warning("%s is empty, so the defaults apply.", path)
    return document or {}


def _syntax_error(path: Path, data: bytes, error: yaml.MarkedYAMLError) -> str:
    # A key without its colon is noticed only on a later line.
    started_earlier = "simple key" in (error.context or "") or "quoted" in (error.context or "")
    mark = error.context_mark if started_earlier else error.problem_mark
    where = f"{path}, line {mark.line + 1}" if mark else str(path)
    problem = " ".join(filter(None, [error.problem, error.context]))
    snippet = (mark and mark.get_snippet()) or ""
    lines = data.decode(errors="replace").splitlines()
    # These two are also noticed only on the next line.
    above = lines[mark.line - 1] if mark and 0 < mark.line <= len(lines) else ""
    if mark and f":{_NO_BREAK}" in above:
        return f"{path}, line {mark.line}: invalid YAML. {_HINTS[_NO_BREAK]}"
    if mark and above.lstrip().startswith(("//", "/*")):
        return f"{path}, line {mark.line}: invalid YAML. A comment begins with #."
    hint = next((hint for sign, hint in _HINTS.items() if sign in problem + snippet), "")
    return f"{where}: invalid YAML: {problem}. {hint}\n{snippet}".rstrip()


class _Builder:
    """Turns YAML nodes into dicts, lists and text, within the limits on depth and size."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values = 0

    def build(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise ConfigError(
                f"{self._where(node)}: a configuration may be {MAX_DEPTH} levels deep and hold "
                f"{MAX_VALUES:,} values, counting each use of an alias."
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, depth + 1) for item in node.value]
        return None if node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, depth: int) -> Tree:
        own: Tree = {}
        inherited: Tree = {}
        for key, value_node in node.value:
            where = self._where(key)
            value = self.build(value_node, depth + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{where}: a key must be a plain name.")
            if key.value != key.value.strip(_NO_BREAK):
                raise ConfigError(f"{where}: {_HINTS[_NO_BREAK]}")
            if key.tag.endswith(":merge"):
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise ConfigError(f"{where}: `<<` needs the alias of a section.")
                    inherited = base | inherited
                continue
            if key.value in own:  # ML-Agents accepts this in silence, so real files have it
                log.warning("%s: '%s' is given twice. This later one counts.", where, key.value)
                del own[key.value]
            own[Key(key.value, where)] = value
        return overlay(inherited, own)

    def _where(self, node: yaml.Node) -> str:
        return f"{self._path}, line {node.start_mark.line + 1}"
