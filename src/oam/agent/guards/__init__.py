"""All judgement of what a model proposes. No guard changes a call or knows a language."""
