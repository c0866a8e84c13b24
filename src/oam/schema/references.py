"""Which node of a schema document each `$ref` names."""

from collections.abc import Iterator
from urllib.parse import unquote, urldefrag, urljoin

from oam.core.json import JSON, JSONObject, Place

Path = tuple[str | int, ...]

REFERENCE_KEYWORDS = ("$ref", "$dynamicRef", "$recursiveRef")
_NAME_MAPS = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_DATA = {"const", "enum", "default", "examples", "example"}


def pointer(path: Path) -> str:
    return "#" + "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


class References:
    """Resolves references inside one document. Nothing is ever fetched."""

    def __init__(self, document: JSON, place: Place, id_keyword: str) -> None:
        self._document = document
        self._place = place
        self._id_keyword = id_keyword
        self._named: dict[str, Path] = {"": ()}
        self._targets: dict[Path, Path] = {}
        for path, base, node in list(self._walk(document, (), "")):
            for keyword in REFERENCE_KEYWORDS:
                if isinstance(node.get(keyword), str):
                    self._targets[path] = self._resolve(node[keyword], base, (*path, keyword))

    def target(self, path: Path) -> tuple[JSON, Path] | None:
        """The node that the node at `path` refers to, and where it stands."""
        target = self._targets.get(path)
        return None if target is None else (self._node(target), target)

    def _node(self, path: Path) -> JSON:
        node = self._document
        for step in path:
            node = node[step]
        return node

    def _walk(self, node: JSON, path: Path, base: str) -> Iterator[tuple[Path, str, JSONObject]]:
        if isinstance(node, list):
            for index, item in enumerate(node):
                yield from self._walk(item, (*path, index), base)
        if not isinstance(node, dict):
            return
        if isinstance(name := node.get(self._id_keyword), str):
            base, anchor = self._locate(name, base, (*path, self._id_keyword))
            self._named.setdefault(f"{base}#{anchor}" if anchor else base, path)
            if not path:
                self._named[base] = ()
        for keyword in ("$anchor", "$dynamicAnchor"):
            if keyword in node:
                self._named[f"{base}#{node[keyword]}"] = path
        yield path, base, node
        for keyword, value in node.items():
            if keyword in _NAME_MAPS and isinstance(value, dict):
                for key, member in value.items():
                    yield from self._walk(member, (*path, keyword, key), base)
            elif keyword not in _DATA:
                yield from self._walk(value, (*path, keyword), base)

    def _locate(self, reference: str, base: str, at: Path) -> tuple[str, str]:
        if reference.startswith("#"):  # urljoin drops a base whose scheme it does not know
            return base, reference[1:]
        try:
            return urldefrag(urljoin(base, reference))
        except ValueError:
            raise self._place.at(*at).error(f"{reference!r} is not a URI") from None

    def _resolve(self, reference: str, base: str, at: Path) -> Path:
        document, fragment = self._locate(reference, base, at)
        if document not in self._named:
            raise self._place.at(*at).error(
                f"{reference!r} is in another document, which is never fetched; copy it into $defs"
            )
        try:
            if fragment and not fragment.startswith("/"):
                return self._named[f"{document}#{fragment}"]
            path = self._named[document]
            for part in unquote(fragment).split("/")[1:]:
                key = part.replace("~1", "/").replace("~0", "~")
                path += (int(key) if isinstance(self._node(path), list) else key,)
            if isinstance(self._node(path), dict | bool):
                return path
        except LookupError, TypeError, ValueError:
            pass
        raise self._place.at(*at).error(f"{reference!r} names no schema in this document")
