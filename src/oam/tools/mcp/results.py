"""A call's result as the model reads it."""

from contextlib import suppress

from mcp import types

from oam.core.calls import ToolOutput
from oam.core.json import JSON, dumps, loads


def output_of(result: types.CallToolResult) -> ToolOutput:
    texts = [*map(_text, result.content)]
    if result.structured_content is not None and not _only_repeats(result):
        texts.append(dumps(result.structured_content))
    text = "\n".join(texts)
    return ToolOutput.error(text) if result.is_error else ToolOutput.from_text(text)


def _text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.EmbeddedResource(resource=resource):
            return f"[the binary content of {resource.uri} is not shown]"
        case types.ResourceLink(name=name, uri=uri, description=description):
            return f"[{name}]({uri})" + (f": {description}" if description else "")
    return f"[{block.type} content is not shown]"


def _only_repeats(result: types.CallToolResult) -> bool:
    """Most servers send the same data twice: as text, and structured, often under one key."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    values = [*map(_parsed, texts)]
    blocks = [b.model_dump(mode="json", by_alias=True, exclude_none=True) for b in result.content]
    said = [*texts, *values, texts, values, blocks] if result.content else []
    data = result.structured_content
    if isinstance(data, dict) and len(data) == 1 and next(iter(data.values())) in said:
        return True
    return data in said


def _parsed(text: str) -> JSON:
    with suppress(ValueError):
        return loads(text)
    return text
