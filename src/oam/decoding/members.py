"""Rules for the members of an object: which may follow which."""

from collections.abc import Callable, Sequence

from oam.core.json import JSONObject
from oam.decoding.lark import Rules, either

_MAX_FREE_ORDER = 64  # the bits of a rule's parameter


def members_rule(
    rules: Rules,
    members: dict[str, str],
    required: Sequence[str],
    separator: str,
    others: str | None = None,
) -> str | None:
    """One member or more. `members` holds each key's rule, and `others` is for undeclared keys.

    The required ones come in their order. An optional one may come at any time after the required
    ones before it, so a model that starts at a later one does not lose the earlier ones.
    """
    if not members:
        return others and rules.add("members", f"{others} ({separator} {others})*")
    tail = f"({separator} {others})*" if others else '""'
    if len(members) > _MAX_FREE_ORDER:
        body = _in_fixed_order(rules, members, required, separator, tail)
    else:
        body = _in_free_order(rules, members, required, separator, tail)
    if others and not required:
        body += f" | {others} {tail}"
    return rules.add("members", body)


def _in_free_order(
    rules: Rules, members: dict[str, str], required: Sequence[str], separator: str, tail: str
) -> str:
    """A rule's parameter has one bit for each member that has been written."""
    rest = rules.new_name("rest")
    firsts, laters = [], []
    last_required: int | None = None
    for bit, (key, member) in enumerate(members.items()):
        condition = f"bit_clear({bit})"
        if last_required is None:
            firsts.append(f"{member} {rest}::{1 << bit:#x}")
        else:
            condition = f"and({condition}, bit_set({last_required}))"
        laters.append(f"{separator} {member} {rest}::set_bit({bit}) %if {condition}")
        if key in required:
            last_required = bit
    ending = rules.add("tail", tail)
    if last_required is not None:
        ending += f" %if bit_set({last_required})"
    rules.define(f"{rest}::_", "\n  | ".join([ending, *laters]))
    return " | ".join(firsts)


def _in_fixed_order(
    rules: Rules, members: dict[str, str], required: Sequence[str], separator: str, tail: str
) -> str:
    firsts: list[str] = []
    rest = rules.add("tail", tail)
    for key, member in reversed(members.items()):
        if key in required:
            firsts = [f"{member} {rest}"]
            rest = rules.add("rest", f"{separator} {member} {rest}")
        else:
            firsts.append(f"{member} {rest}")
            rest = rules.add("rest", f"({separator} {member})? {rest}")
    return " | ".join(firsts)


def undeclared_rule(node: JSONObject, member: Callable[[JSONObject], str]) -> str | None:
    """For keys that `properties` lacks. Which key takes which value is checked afterwards."""
    nodes = [*node.get("patternProperties", {}).values(), node.get("additionalProperties", {})]
    allowed = [member(value) for value in nodes if value is not False]
    return either(allowed) if allowed else None
