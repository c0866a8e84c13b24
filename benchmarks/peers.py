"""`oam serve` against llama-server and Ollama: the same file and threads, turn about.

Prints one JSON line for each row as it ends. Linux only, and Ollama needs micromamba.
"""

import asyncio
import json
import re
import time
from contextlib import ExitStack
from pathlib import Path

import click
import workloads
from halves import DEFAULT_MODEL, QUICK_MODEL, bfcl, turns
from huggingface_hub import hf_hub_download
from served import served
from support import peers
from support.downloads import FOLDER, built_llama_server, llama_cpp_file

from oam.engine.machine import thread_count
from oam.evaluation.targets import server_target
from oam.evaluation.trial import run_case
from oam.store.locate import obtain

CLIENTS = 4
GREEDY = {"temperature": 0}
CALL_TOKENS, STORY_TOKENS = 400, 64
REWRITE_TOKENS = 1200
ROWS = ("bfcl", "turns", "extraction", "chat", "rewrite", "prompt", "long-prompt", "long-chats")
# No one setting of llama-server is its best at everything, so each row counts the faster.
LLAMA_SERVERS = {
    "llama-server": "--spec-ngram-simple-size-m 7",
    "llama-server-tiled": "--no-repack --spec-ngram-simple-size-m 7",
    "llama-server-copying": "--no-repack --spec-ngram-simple-size-m 63",
}
# Under either model's own template, llama-server returns no calls.
PEER_TEMPLATES = {
    DEFAULT_MODEL: "Qwen-Qwen3-0.6B.jinja",
    QUICK_MODEL: "Qwen-Qwen2.5-7B-Instruct.jinja",
}
OLLAMA_TEMPLATE = """{{- if .Tools }}<|im_start|>system
CARD{{ if .System }}

{{ .System }}{{ end }}<|im_end|>
{{ else if .System }}<|im_start|>system
{{ .System }}<|im_end|>
{{ end }}
{{- range .Messages }}
{{- if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
<tool_response>{{ .Content }}</tool_response><|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}{{ if .ToolCalls }}<tool_call>[{{ range .ToolCalls -}}
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{- end }}]</tool_call>{{ end }}<|im_end|>
{{ end }}
{{- end }}<|im_start|>assistant
"""


def start(stack, model, names, context):
    """Each system's target and process."""
    gguf, threads, started = obtain(model)[1], thread_count(), {}
    port, process = stack.enter_context(served("--model", model, f"--context-size={context}"))
    started["oam"] = f"http://127.0.0.1:{port}/v1", process
    for name in LLAMA_SERVERS.keys() & names:
        flags = f"--threads {threads} --ctx-size {context} --parallel {CLIENTS} --kv-unified"
        flags += " --reasoning off --spec-type ngram-simple --spec-ngram-simple-size-n 3"
        flags += f" {LLAMA_SERVERS[name]}"
        template = "--chat-template-file", llama_cpp_file(PEER_TEMPLATES[model])
        server = peers.llama_server(built_llama_server(), gguf, *flags.split(), *template)
        started[name] = stack.enter_context(server)
    if "ollama" in names:
        # The prompt that the model was trained on, from its card.
        card = Path(hf_hub_download(model, "README.md", local_dir=FOLDER / "card")).read_text()
        prompt = re.search(r'system_prompt = Template\("""(.*?)"""', card, re.DOTALL)[1]
        template = OLLAMA_TEMPLATE.replace("CARD", prompt.replace("{{ tools }}", "{{ .Tools }}"))
        modelfile = f'TEMPLATE """{template}"""\nPARAMETER num_thread {threads}\n'
        modelfile += f"PARAMETER num_ctx {context}\nPARAMETER repeat_penalty 1"
        settings = {"OLLAMA_KEEP_ALIVE": "-1", "OLLAMA_NUM_PARALLEL": str(CLIENTS)}
        started["ollama"] = stack.enter_context(peers.ollama(gguf, modelfile, **settings))
    return {name: (server_target(url), process) for name, (url, process) in started.items()}


async def timed(job, target):
    begun = time.perf_counter()
    return await job(target), time.perf_counter() - begun


async def compare(row, jobs, systems):
    """A job returns a score: 1 for right, or the tokens that it wrote or read."""
    totals = {name: {"seconds": 0, "score": 0} for name in systems}
    for index, job in enumerate(jobs):
        names = [*systems]
        for name in names[index % len(names) :] + names[: index % len(names)]:
            score, seconds = await timed(job, systems[name][0])
            totals[name]["seconds"] += seconds / len(jobs)
            totals[name]["score"] += score
        click.echo(f"{row}: {index + 1} of {len(jobs)}", err=True)
    fastest = min(total["seconds"] for name, total in totals.items() if name != "oam")
    for name, total in totals.items():
        total |= {"seconds": round(total["seconds"], 2), "peakMB": peak_megabytes(systems[name][1])}
    ratio = round(fastest / totals["oam"]["seconds"], 2)
    click.echo(json.dumps({"row": row, "jobs": len(jobs), "ratio": ratio} | totals))


def peak_megabytes(process):
    """The most that it has held in memory so far, mapped weights included."""
    reports = (
        Path(f"/proc/{member.pid}/status").read_text() for member in peers.family_of(process)
    )
    return sum(int(re.search(r"VmHWM:\s*(\d+)", report)[1]) for report in reports) // 1024


def case_job(case):
    async def job(target):
        return (await run_case(case, target, GREEDY | {"max_tokens": CALL_TOKENS}, "auto")).right

    return job


def extraction_job(schema, text, facts):
    async def job(target):
        reply = await target(
            workloads.extraction(schema, text) | GREEDY | {"max_tokens": CALL_TOKENS}
        )
        return all(fact in reply["choices"][0]["message"]["content"] for fact in facts)

    return job


def chat_job(topics, document=""):
    async def job(target):
        bodies = [
            workloads.chat(t, document) | GREEDY | {"max_tokens": STORY_TOKENS} for t in topics
        ]
        replies = await asyncio.gather(*map(target, bodies))
        return sum(reply["usage"]["completion_tokens"] for reply in replies)

    return job


def prompt_job(document):
    async def job(target):
        reply = await target(workloads.chat("the village", document) | GREEDY | {"max_tokens": 1})
        return reply["usage"]["prompt_tokens"]

    return job


def rewrite_job(source, change):
    async def job(target):
        body = workloads.rewrite(source, change) | GREEDY | {"max_tokens": REWRITE_TOKENS}
        return (await target(body))["usage"]["completion_tokens"]

    return job


async def run(systems, rows, bfcl_file, count):
    warm_up = case_job(turns(held_out=False)[0])
    for target, _ in systems.values():
        await timed(warm_up, target)
    others = workloads.TOPICS[1:]
    whole = [case for case in turns(held_out=True) if case.category == "plain"]
    jobs = {
        "bfcl": {"bfcl": [*map(case_job, bfcl(bfcl_file, held_out=True)[:count])]},
        # The first case of each set of tools brings them; the rest find them known.
        "turns": {"turns": [*map(case_job, whole[: count // 3])]},
        "extraction": {"extraction": [extraction_job(*e) for e in workloads.EXTRACTIONS]},
        "chat": {
            "chat, one client": [chat_job([topic]) for topic in workloads.TOPICS[:3]],
            "chat, four clients": [chat_job([f"{topic} and a cat" for topic in others])],
        },
        "rewrite": {"rewrite": [rewrite_job(*rewrite) for rewrite in workloads.rewrites()]},
        "prompt": {"2,000 tokens": [prompt_job(workloads.diary(seed, 118)) for seed in (2, 3)]},
        "long-prompt": {"8,000 tokens": [prompt_job(workloads.diary(4, 470))]},
        "long-chats": {"long chat, four clients": [chat_job(others, workloads.diary(1, 220))]},
    }
    for row in rows:
        for label, listed in jobs[row].items():
            await compare(label, listed, systems)


@click.command(help=__doc__)
@click.argument("bfcl_file")
@click.option("--row", "rows", type=click.Choice(ROWS), multiple=True, default=ROWS)
@click.option(
    "--peer",
    "names",
    type=click.Choice([*LLAMA_SERVERS, "ollama"]),
    multiple=True,
    default=["llama-server", "llama-server-tiled"],
    show_default=True,
)
@click.option("--model", type=click.Choice(PEER_TEMPLATES), default=DEFAULT_MODEL)
@click.option("--cases", "count", default=50, show_default=True)
def main(bfcl_file, rows, names, model, count):
    if "ollama" in names and model != QUICK_MODEL:
        raise click.UsageError(f"Ollama is set up only for --model {QUICK_MODEL}")
    # A peer holds each client's copy of the long text, so those rows need a larger context.
    for context, its_rows in (
        (8192, [row for row in rows if not row.startswith("long-")]),
        (20_480, [row for row in rows if row.startswith("long-")]),
    ):
        if its_rows:
            with ExitStack() as stack:
                asyncio.run(run(start(stack, model, names, context), its_rows, bfcl_file, count))


if __name__ == "__main__":
    main()
