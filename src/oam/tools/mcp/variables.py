"""The `${…}` references of an MCP config, and its `envFile`."""

import io
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from oam.core.errors import OamError
from oam.core.files import read_text
from oam.core.json import Place
from oam.tools.command import INPUT_PREFIX

_REFERENCE = re.compile(r"\$\{([^}]*+)\}")
_VARIABLE = re.compile(r"(?:env:)?(\w+)(?::-(.*))?", re.DOTALL)
_OF_AN_EDITOR = ("command:", "config:", "workspaceFolder:")


class Input(Struct, frozen=True, omit_defaults=True):
    """A value that VS Code would ask the user for."""

    id: str
    description: str = ""
    default: str | None = None
    password: bool = False


AskInput = Callable[[Input], str]


class Variables:
    def __init__(self, workspace: str, inputs: Sequence[Input], ask: AskInput | None) -> None:
        self._inputs = {given.id: given for given in inputs}
        self._ask = ask
        self._fixed = {
            "workspaceFolder": workspace,
            "workspaceRoot": workspace,
            "workspaceFolderBasename": Path(workspace).name,
            "userHome": os.path.expanduser("~"),  # noqa: PTH111 (Path's raises without a home)
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def expanded(self, text: str, place: Place) -> str:
        return _REFERENCE.sub(lambda match: self._value(match[1], place), text)

    def _value(self, reference: str, place: Place) -> str:
        if reference in self._fixed:
            return self._fixed[reference]
        if reference.startswith("input:"):
            return self._input(reference.removeprefix("input:"), place)
        if reference.startswith(_OF_AN_EDITOR):
            raise place.error(f"only the editor knows ${{{reference}}}; use a variable, ${{NAME}}")
        if not (variable := _VARIABLE.fullmatch(reference)):
            return f"${{{reference}}}"  # for a shell that the server's command starts
        if (value := os.environ.get(variable[1], variable[2])) is None:
            raise place.error(f"the environment variable {variable[1]} is not set")
        return value

    def _input(self, input_id: str, place: Place) -> str:
        variable = INPUT_PREFIX + re.sub(r"[^A-Z0-9]", "_", input_id.upper())
        wanted = self._inputs.get(input_id, Input(input_id, password=True))
        if variable in os.environ:
            return os.environ[variable]
        if self._ask:
            return self._ask(wanted)
        if wanted.default is None:
            raise place.error(f"the input {input_id!r} has no value; set {variable}")
        return wanted.default


def read_env_file(path: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream

    variables = {}
    for line in parse_stream(io.StringIO(read_text(path))):
        if line.error or (line.key and line.value is None):
            text = line.original.string  # it starts with the empty lines before it
            number = line.original.line + text[: -len(text.lstrip())].count("\n")
            raise OamError("invalid_input", f"{path}: line {number}: expected NAME=value")
        if line.key and line.value is not None:
            variables[line.key] = line.value
    return variables
