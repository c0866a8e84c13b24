"""The `apfel` command, and what `oam` took from it."""

import json
import re
import subprocess

import pytest
from support.command import Terminal
from support.downloads import SMOL
from support.server import Served
from support.upstream import saying, upstream_server

from oam.cli.exit_codes import EXITS
from oam.cli.main import oam as oam_command

ECHO = {"fallback": {"template": "{prompt}"}}
TALK = [
    {"role": "system", "content": "Be brief."},
    *({"role": role, "content": f"{role} {n}"} for n in (1, 2) for role in ("user", "assistant")),
    {"role": "user", "content": "user 3"},
]


def sent(program, *arguments, **options):
    """The request that a server gets as the model."""
    with upstream_server(lambda body: saying("Fine.")) as server:
        options["env"] = options.get("env", {}) | {"OAM_MODEL": server.url}
        assert program(*arguments, **options).stdout == "Fine.\n"
    return server.bodies[-1]


def test_the_order_is_files_then_the_pipe_then_the_prompt(apfel):
    apfel.write("a.txt", "File\n")
    assert apfel("-f", "a.txt", "Sum", "up", stdin="Pipe", script=ECHO).stdout == (
        "=== a.txt ===\nFile\n=== end of files ===\n\nPipe\n\nSum up\n"
    )
    assert apfel(stdin="Alone", script=ECHO).stdout == "Alone\n"


def test_a_flag_after_the_first_word_is_prompt_text(apfel):
    run = apfel("Explain", "-o", "json", script=ECHO)
    assert (run.stdout, run.stderr[:11]) == ("Explain -o json\n", "warning: -o")
    for flags in (["--"], ["-q"]):
        assert apfel(*flags, "Explain", "-o", script=ECHO).stderr == ""


def test_json_output(apfel):
    script = [{"text": "Try:\n```sh\nls -l\n```\nor\n```\nls\n```"}]
    assert apfel("-o", "json", "--code", "List", script=script).json == {
        "model": "apple-foundationmodel",
        "content": "ls -l",
        "metadata": {"on_device": True, "version": "1.8.4"},
        "language": "sh",
    }


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("ls -l\n", "ls -l"),
        ("`ls -l`", "ls -l"),
        ("1. Run\n   ```py\n   if a:\n       b()\n   ```", "if a:\n    b()"),
        ("````md\n```\nx\n```\n````", "```\nx\n```"),
        ("```c\nint cut", "int cut"),
    ],
)
def test_code_is_the_first_block_or_the_whole_answer(oam, answer, code):
    assert oam("respond", "--code", "Go", script=[{"text": answer}]).stdout == f"{code}\n"


@pytest.mark.parametrize(
    ("arguments", "step", "status"),
    [
        (["Hi"], {"error": "generation_failed"}, 1),
        (["Hi"], {"error": "guardrail_violation"}, 3),
        (["Hi"], {"error": "context_size_exceeded"}, 4),
        (["Hi"], {"error": "model_unavailable"}, 5),
        (["Hi"], {"error": "rate_limited"}, 6),
        (["--retry=1", "Hi"], {"error": "busy"}, 6),
        (["--code", "Hi"], {"text": " "}, 7),
        *(
            (arguments.split(), {"text": "Hi"}, 2)
            for arguments in (
                *("-q", "--chat", "--stream --chat", "--serve Hi", "--serve --temperature 0"),
                *("--code --stream Hi", "--schema s --code Hi", "--messages m Hi", "-f none Hi"),
                *("--top-p 0 Hi", "--temperature nan Hi", "--strict Hi", "--what"),
                *("--update", "--release", "--benchmark", "demos", "completions csh"),
            )
        ),
    ],
)
def test_a_failure_is_one_line_and_its_exit_code(apfel, arguments, step, status):
    run = apfel(*arguments, script={"fallback": step})
    assert (run.exit_code, run.stdout) == (status, "")
    assert re.fullmatch(r"error: .*(\n\t.*)*\n", run.stderr)


def test_retry_takes_a_number_unless_that_is_the_prompt(apfel):
    script = {"steps": [{"error": "rate_limited"}] * 2} | ECHO
    assert apfel("--retry", "7", script=script).stdout == "7\n"
    assert apfel("--retry", "2", "Hi", script=script).stdout == "Hi\n"
    assert apfel("--retry", "1", "Hi", script=script).exit_code == 6


def test_flags_win_over_variables_and_a_bad_variable_is_skipped(apfel):
    variables = {
        "APFEL_TEMPERATURE": "0.5",
        "APFEL_MAX_TOKENS": "9",
        "APFEL_SYSTEM_PROMPT": "Rhyme.",
    }
    body = sent(apfel, "--max-tokens", "7", "--seed", "3", "--top-p", "0.8", "Hi", env=variables)
    assert [body[key] for key in ("temperature", "max_tokens", "seed", "top_p")] == [0.5, 7, 3, 0.8]
    assert body["messages"][0] == {"role": "system", "content": "Rhyme."}
    run = apfel("Hi", script=ECHO, env={"APFEL_MAX_TOKENS": "many"})
    assert (run.stdout, run.stderr[:36]) == ("Hi\n", "warning: APFEL_MAX_TOKENS is ignored")


def test_messages_are_the_conversation(apfel, oam):
    assert sent(apfel, "--messages", "-", stdin=json.dumps(TALK))["messages"] == TALK
    oam.write("talk.json", {"messages": TALK})
    window = "--context-strategy", "sliding-window", "--context-max-turns", "2"
    kept = sent(oam, "respond", "--messages", "talk.json", *window)["messages"]
    assert kept == [TALK[0], *TALK[3:]]
    run = apfel("--messages", "-", stdin=json.dumps([*TALK[:2], {"role": "bard"}]), script=ECHO)
    assert (run.exit_code, "standard input: 'messages[2]" in run.stderr) == (2, True)


def test_messages_may_end_with_a_tools_result(oam):
    call = {"id": "a", "function": {"name": "look", "arguments": "{}"}}
    rest = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "seen"},
    ]
    script = [{"template": "{prompt}: {toolOutput}"}]
    run = oam("respond", "--messages", "-", stdin=json.dumps(TALK + rest), script=script)
    assert run.stdout == "user 3: seen\n"


def test_token_counts_are_those_of_a_real_turn(apfel, oam, smol_path):
    apfel.write("a.txt", "word " * 50)
    flags, variables = ("-f", "a.txt", "--max-tokens", "1", "Sum up"), {"OAM_MODEL": SMOL}
    report = apfel("--count-tokens", "-o", "json", "-s", "Be brief.", *flags, env=variables).json
    usage = oam("respond", "--json", "-i", "Be brief.", *flags, env=variables).json["usage"]
    assert report.pop("file_tokens") == [{"path": "a.txt", "tokens": 51}]
    assert report == {
        "prompt_tokens": usage["inputTokens"] - 54,
        "system_tokens": 3,
        "mcp_tool_tokens": 0,
        "total": usage["inputTokens"],
        "budget": 7680,
        "output_reserve": 512,
        "context_size": 8192,
        "fits": True,
        "approximate": False,
    }


def test_without_a_model_the_count_is_an_estimate_and_nothing_is_downloaded(apfel):
    flags = "--count-tokens", "--strict", "--context-size", "600"
    run = apfel(*flags, stdin="x" * 400, env={"OAM_MODELS_DIR": str(apfel.folder / "none")})
    assert (run.exit_code, run.stdout) == (4, "100/88 tokens (over budget)\n")
    assert "estimate" in run.stderr


def test_chat_prints_json_lines_and_leaves_on_a_word(apfel):
    terminal = Terminal(apfel, "--chat", "-o", "json", "--context-status", script=ECHO)
    terminal.expect("you>")
    terminal.type("Hi\r")
    terminal.expect('{"role":"assistant","content":"Hi"}')
    terminal.expect("/8192 tokens")
    terminal.expect("you>")
    terminal.type("quit\r")
    assert terminal.finish()[0] == 0


def test_the_server_has_its_own_banner_and_defaults(apfel):
    flags = "--serve", "--token-auto", "--debug", "--context-size", "600"
    with apfel.start(*flags, script=ECHO, env={"APFEL_PORT": "0"}) as process:
        try:
            banner = b"".join(iter(process.stderr.readline, b"Endpoints:\n")).decode()
            port, token = re.search(r"endpoint: \S+:(\d+).*token: (\S{36})", banner, re.S).groups()
            served = Served(int(port))
            with served.http as http:
                http.headers["Authorization"] = f"Bearer {token}"
                assert served.health()["model"] == "apple-foundationmodel"
                assert http.get("/v1/models").json()["data"][0]["id"] == "apple-foundationmodel"
                assert http.get("/v1/logs/stats").json()["max_concurrent"] == 5
                long = [{"role": "user", "content": "x" * 999}, *TALK[2:]]
                assert served.chat(long).headers["X-OAM-Trimmed-Messages"] == "1"
            taken = apfel("--serve", "--port", port, script=ECHO)
            assert (taken.exit_code, "--port" in taken.stderr) == (1, True)
        finally:
            process.kill()
    assert banner.startswith("apfel server v1.8.4\n├ endpoint: http://127.0.0.1:")
    assert "├ token:    required\n├ health:   public\n├ max concurrent: 5\n" in banner
    assert banner.endswith("└ ready\n\n")


def test_information(apfel, oam):
    assert "8192" in apfel("--model-info", script=ECHO).stdout
    assert oam("--version").stdout.strip() in apfel("-v").stdout


@pytest.mark.parametrize(
    ("name", "words"), [("oam", "oam respond --mcp-ti"), ("apfel", "apfel --mcp-ti")]
)
def test_completion_works_in_bash(oam, name, words):
    script = f"""eval "$({name} completions bash)"; COMP_WORDS=({words})
        COMP_CWORD={words.count(" ")}; _{name}_completion {name}; echo "${{COMPREPLY[@]}}" """
    variables = oam.environment()
    variables["PATH"] = f"{oam.program.rpartition('/')[0]}:{variables['PATH']}"
    assert subprocess.check_output(["bash", "-c", script], env=variables) == b"--mcp-timeout\n"


def test_the_agents_manual_has_every_command_flag_and_exit_code(oam):
    document, text = oam("agent-readme", "--json").json, oam("agent-readme").stdout
    assert {c["name"].split()[0] for c in document["commands"]} == {*oam_command.commands}
    assert [row["code"] for row in document["exitCodes"]] == [*EXITS]
    flags = [param.opts[-1] for param in oam_command.commands["respond"].params[1:]]
    assert [flag for flag in flags if flag not in text] == []
    oam.write("tools.json", [{**t, "x-oam": {}} for t in document["shapes"]["a tools file"]])
    assert oam("tools", "validate", "tools.json").exit_code == 0
