"""The config file."""

import json

import pytest
from click.testing import CliRunner
from support.mcp_servers import entry, listing

from oam import OamError
from oam.cli.main import oam as command
from oam.models.choice import model_name
from oam.models.pool import Pool


@pytest.fixture
def configure(oam, monkeypatch):
    return lambda text: monkeypatch.setenv("OAM_CONFIG", str(oam.write("own/config.toml", text)))


@pytest.fixture
def serve_flags(monkeypatch):
    def given(*arguments):
        monkeypatch.setattr(command.commands["serve"], "callback", lambda **flags: flags)
        return command.main(["serve", *arguments], standalone_mode=False)

    return given


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_flag_wins_over_a_variable_and_that_over_the_file(configure, monkeypatch, encoding):
    configure('model = "fast"\r\n[aliases]\r\nfast = "quick"\r\nquick = "a/b"'.encode(encoding))
    assert model_name() == "a/b"
    monkeypatch.setenv("OAM_MODEL", "c/d")
    assert (model_name(), model_name("quick"), model_name("system")) == ("c/d", "a/b", "system")


def test_an_alias_may_lead_a_request_to_a_file(oam, configure):
    path = oam.write("own/mine.gguf", "")
    configure('aliases = { "gpt-4.1" = "mine.gguf" }')
    assert Pool().find("gpt-4.1").path == path


def test_the_serve_table_gives_defaults(oam, configure, serve_flags, monkeypatch):
    table = 'port = 8080\ncors = true\ntools = "t.json"\nallow-origin = "null"\ntoken = "file"'
    configure(f'[serve]\n{table}\nmodel = "a/b"')
    flags = serve_flags()
    assert (flags["port"], flags["cors"], flags["allow_origin"]) == (8080, True, ("null",))
    assert (flags["tools"], flags["model"]) == (f"{oam.folder}/own/t.json", "a/b")
    monkeypatch.setenv("OAM_API_KEY", "variable")
    monkeypatch.setenv("OAM_MODEL", "c/d")
    flags = serve_flags("--port", "1")
    assert (flags["port"], flags["api_key"], model_name(flags["model"])) == (1, "variable", "c/d")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nmodel = smollm3", "not valid TOML: Invalid value (at line 2, column 9)"),
        ('modle = "a"', '$.modle: this key is unknown; did you mean "model"?'),
        ("model = 3", "$.model: Expected `str"),
        ('[aliases]\na = "b"\nb = "a"', "$.aliases.a: this alias leads in a circle"),
        ('[aliases]\ngpt-4.1 = "a"', "put a name that has a dot in quotes"),
        ('[aliases]\nsystem = "a"', "$.aliases.system: this name is taken"),
        ("[serve]\napi_key = 1", '$.serve.api_key: this key is unknown; did you mean "api-key"?'),
        ("[serve]\nport = 70000", "$.serve.port: 70000 is not in the range"),
        ("[serve]\nport = 1.5", "$.serve.port: '1.5' is not a valid"),
        ('[serve]\ncors = "no"', "$.serve.cors: expected true or false"),
        ("[serve]\nmcp = [true]", "$.serve.mcp[0]: expected one value"),
    ],
)
def test_a_slip_is_named_with_its_place(configure, serve_flags, text, cause):
    configure(text)
    with pytest.raises(OamError, match=r"own/config\.toml: ") as caught:
        serve_flags()
    assert cause in caught.value.message


def test_its_mcp_servers_are_offered_unless_a_flag_says_otherwise(oam, configure, monkeypatch):
    servers = {name: entry(listing(f"{name}_tool")) for name in ("one", "two")}
    configure(
        "".join(
            f"[mcpServers.{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())
            for name, keys in servers.items()
        )
    )
    monkeypatch.setenv("OAM_SCRIPT", str(oam.write("script.json", [{"text": "Hi."}])))

    def offered(*flags):
        run = CliRunner().invoke(command, ["respond", "--json", "--no-stdin", *flags, "Hi"])
        return json.loads(run.stdout)["steps"][0]["enabledTools"]

    assert offered() == ["one_tool", "two_tool"]
    assert (offered("--mcp", "two"), offered("--mcp", "none")) == (["two_tool"], [])
