"""Which cases tuning may see, and which are kept for reports."""

from pathlib import Path

from oam.evaluation.cases import SHIPPED_CASES, load_cases

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
QUICK_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def bfcl(path, *, held_out):
    cases = load_cases(path)
    return cases[:50] + cases[200:] if held_out else cases[50:200]


def wide_bfcl(path, *, held_out):
    cases = load_cases(path)
    return cases[:120] if held_out else cases[120:180]


def turns(*, held_out):
    return load_cases(str(Path(__file__).with_name("turns.jsonl") if held_out else SHIPPED_CASES))
