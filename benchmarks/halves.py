"""Which cases tuning may see, and which are kept for reports."""

from pathlib import Path

from oam.evaluation.cases import load_cases

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def bfcl(path, *, held_out):
    cases = load_cases(path)
    return cases[:50] + cases[200:] if held_out else cases[50:200]


def turns(*, held_out):
    cases = load_cases(str(Path(__file__).with_name("turns.jsonl")))
    return cases[len(cases) // 2 :] if held_out else cases[: len(cases) // 2]
