"""MCP servers and configs as other people write them."""

import json

import pytest
from support.command import Terminal, calls
from support.mcp_servers import canned, entry, listing

from oam import Agent, McpTools, OamError, ScriptedModel

ECHO = listing("echo")
ONCE = [calls("echo"), {"text": "Done."}]


@pytest.fixture(autouse=True)
def in_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def output(tools, name="echo", **arguments):
    model = ScriptedModel([calls(name, **arguments), {"text": "Done."}])
    return Agent(tools=tools, model=model).respond_sync("Go").tool_calls[0].output


def seen_by(config):
    with McpTools(config) as tools:
        return output(tools)


def stored(oam):
    return "".join(path.read_text() for path in oam.folder.glob("state/*/*.json"))


def test_sloppy_schemas_cost_no_tool():
    either = {"anyOf": [{"properties": {n: {"type": "integer"}}, "required": [n]} for n in "ab"]}
    schemas = {"null": None, "empty": {}, "either": either, "odd": {"required": True}}
    tools = [{}, {"name": "absent"}, *({"name": n, "inputSchema": s} for n, s in schemas.items())]
    with McpTools(canned({"tools/list": {"tools": tools, "nextCursor": "again"}})) as mcp:
        assert [tool.name for tool in mcp] == ["absent", *schemas]
        for name in ("absent", "null", "empty", "odd"):
            assert output(mcp, name)["arguments"] == {}
        assert output(mcp, "either", b=1)["arguments"] == {"b": 1}
        assert "invalid arguments" in output(mcp, "either", b="one")


def test_a_server_without_tools_and_one_without_initialize():
    modern = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    found = modern | {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    newer = {"initialize": None, "server/discover": found}
    with McpTools(canned({}), canned(newer | {"tools/list": ECHO["tools/list"] | modern})) as mcp:
        assert mcp.summary[0].endswith("no tools")
        assert output(mcp, a=1)["arguments"] == {"a": 1}


def text(words):
    return {"type": "text", "text": words}


LINK = {"type": "resource_link", "name": "Q3", "uri": "file:///q3.pdf", "description": "Sales"}


@pytest.mark.parametrize(
    ("content", "structured", "expected"),
    [
        ([LINK], None, "[Q3](file:///q3.pdf): Sales"),
        ([text("Found 1 order.")], {"ids": [17]}, 'Found 1 order.\n{"ids":[17]}'),
        ([text('{\n "ids": [17]}')], {"ids": [17]}, {"ids": [17]}),
        ([text("a"), text("b")], {"result": ["a", "b"]}, "a\nb"),
        (None, {"ids": []}, {"ids": []}),
    ],
)
def test_a_result_loses_nothing_and_says_nothing_twice(content, structured, expected):
    result = {"content": content} | ({"structuredContent": structured} if structured else {})
    with McpTools(canned(ECHO | {"tools/call": result})) as mcp:
        assert output(mcp) == expected


def test_proxy_and_certificate_variables_reach_the_server(monkeypatch):
    names = "https_proxy", "NO_PROXY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"
    for name in (*names, "PROXY_TOKEN"):
        monkeypatch.setenv(name, "given")
    assert {k for k, v in seen_by(canned(ECHO))["env"].items() if v == "given"} == {*names}


def vs_code(oam):
    server = entry(
        ECHO,
        *("${workspaceFolder}/data", "https://a.example/*,]*/", "${input:region}"),
        type="stdio",
        envFile="${workspaceFolder}/.env",
        env={"KEY": "${input:api-key}", "BOTH": "config", "HOME": None},
    )
    inputs = [{"id": "api-key", "description": "Your key", "password": True}]
    inputs += [{"id": "region", "default": "eu"}]
    oam.write("app/.env", '\ufeff# keys\r\nexport FROM_FILE="a b" # why\r\nBOTH=file\r\n')
    return oam.write(
        "app/.vscode/mcp.json",
        f'// mine\n{{"inputs": {json.dumps(inputs)}, /* one\n"server" */\n'
        f'"servers": {{"echo": {json.dumps(server)}, // last\n}},\n}}',
    )


def test_vs_codes_config(oam, monkeypatch):
    with pytest.raises(OamError, match=r"env\.KEY: .*set OAM_INPUT_API_KEY"):
        McpTools(vs_code(oam))
    monkeypatch.setenv("OAM_INPUT_API_KEY", "k")
    seen = seen_by(vs_code(oam))
    assert seen["argv"] == [str(oam.folder / "app/data"), "https://a.example/*,]*/", "eu"]
    assert seen["cwd"] == str(oam.folder / "app")
    wanted = {"KEY": "k", "FROM_FILE": "a b", "BOTH": "config", "HOME": None}
    assert {name: seen["env"].get(name) for name in wanted} == wanted


def test_on_a_terminal_an_input_is_asked_for_and_neither_shown_nor_stored(oam):
    flags = "--mcp", vs_code(oam), "--allow-tool", "echo", "--save-transcript", "t.json"
    terminal = Terminal(oam, "respond", *flags, "Go", script=ONCE)
    for shown, keys in [("Your key: ", "sesame\n"), ("region [eu]: ", "\n")]:
        terminal.expect(shown)
        terminal.type(keys)
    exit_code, screen = terminal.finish()
    assert (exit_code, "sesame" in screen.partition("echo")[0] + stored(oam)) == (0, False)
    assert "sesame" in (oam.folder / "t.json").read_text()  # this server echoes its environment


def test_yaml_keeps_values_as_they_are_written(oam):
    server = entry(ECHO)
    words = ", ".join(map(json.dumps, server["args"]))
    lines = f"mcpServers:\n- name: e\n  command: {server['command']}\n  args: [{words}, 010, 1.10]"
    assert seen_by(oam.write("mcp.yaml", lines))["argv"] == ["010", "1.10"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("mcp.jsonc", '// one\n{"servers": {,,}}', "not valid JSON: .* line 2"),
        ("mcp.yml", "a: b\n- c", "not valid YAML: .* line 2"),
        ("mcp.toml", "[mcp_servers.a]", "not executable; name an MCP config"),
        ("mcp.json", {"mcpServer": {}}, 'did you mean "mcpServers"'),
        ("mcp.json", {"servers": {"a": entry({}, disabled_tools=["b"])}}, '"disabledTools"'),
        ("mcp.json", {"servers": {"a": entry(ECHO, disabledTools=["Echo "])}}, "mean echo"),
        ("mcp.json", {"servers": {"a": entry({}, "${command:pick}")}}, "only the editor knows"),
        ("mcp.json", {"servers": {"a": entry({}, sandboxEnabled=True)}}, "no sandbox"),
        ("mcp.json", {"servers": {"a": entry({}, envFile="bad.env")}}, "bad.env: line 3"),
    ],
)
def test_a_config_that_cannot_be_followed_says_why(oam, name, content, message):
    oam.write("bad.env", "A=1\n\nB='open\n")
    with pytest.raises(OamError, match=message):
        McpTools(oam.write(name, content))


def keyed(oam):
    server = entry(ECHO, "--key=${MY_KEY}", env={"KEY": "${MY_KEY}"})
    return oam.write("mcp.json", {"mcpServers": {"keyed": server}})


def resumed_with(oam, key):
    return oam("respond", "--json", "--resume", "t.json", "Go", script=ONCE, env={"MY_KEY": key})


def test_a_reference_is_stored_and_a_resume_uses_todays_key(oam):
    flags = "--mcp", keyed(oam), "--save-transcript", "t.json"
    oam("respond", *flags, "Hi", script=[], env={"MY_KEY": "old-secret"})
    assert ("${MY_KEY}" in stored(oam), "old-secret" in stored(oam)) == (True, False)
    keyed(oam).unlink()
    seen = resumed_with(oam, "new").json["toolCalls"][0]["output"]
    assert (seen["argv"], seen["env"]["KEY"]) == (["--key=new"], "new")


@pytest.mark.parametrize("has_config", [True, False])
def test_a_key_that_the_first_version_stored_is_removed(oam, has_config):
    flags = "--mcp", keyed(oam), "--save-transcript", "t.json"
    oam("respond", *flags, "Hi", script=[], env={"MY_KEY": ""})
    (state,) = oam.folder.glob("state/conversations/*")
    state.unlink()
    server = entry(ECHO, "--key=old-secret")
    argv, env = [server["command"], *server["args"]], {"KEY": "old-secret"}
    local = {"type": "Local", "name": "keyed", "argv": argv, "cwd": str(oam.folder), "env": env}
    oam.write(f"state/commands/{state.name}", {"mcp": [local], "mcp_tools": ["echo"]})
    if not has_config:
        keyed(oam).unlink()
    run = resumed_with(oam, "new")
    assert "old-secret" not in stored(oam)
    if has_config:
        assert run.json["toolCalls"][0]["output"]["env"]["KEY"] == "new"
    else:
        assert "forgotten; name their config with --mcp: keyed" in run.stderr
