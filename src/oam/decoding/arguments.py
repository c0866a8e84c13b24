"""Rules for one tool's arguments, in each style of `CallSyntax`."""

from oam.core.json import JSONObject, dumps, spaced
from oam.decoding.lark import Rules, either, json_value
from oam.decoding.members import members_rule, undeclared_rule
from oam.decoding.values import ValueRules, in_written_order
from oam.families.syntax import Parameters
from oam.schema.shape import alternatives

_OBJECT_LIMITS = ("patternProperties", "minProperties", "maxProperties")
_ANY_ARGUMENTS = {"type": "object", "properties": {}, "required": [], "additionalProperties": {}}


def json_arguments(rules: Rules, shape: JSONObject) -> str:
    """llguidance's own rule would hold optional arguments to their declared order."""
    shape = _affordable(rules, shape)
    properties, required = shape.get("properties", {}), shape.get("required", ())
    is_plain = shape.get("additionalProperties") is False and shape.keys().isdisjoint(
        _OBJECT_LIMITS
    )
    if not is_plain or len(required) == len(properties):
        return rules.add("arguments", json_value(shape, shape))
    values = {key: rules.add("value", json_value(node, shape)) for key, node in properties.items()}
    members = {
        key: rules.add("member", f"{dumps(spaced(key) + ': ')} {value}")
        for key, value in values.items()
    }
    body = members_rule(rules, members, required, rules.add("markup", '", "'))
    return rules.add("arguments", f'"{{" {body}{"" if required else "?"} "}}"')


def parameters(rules: Rules, shape: JSONObject, style: Parameters) -> str:
    """All that stands between the tool's name and the end of its call."""
    shape = _affordable(rules, shape)
    values = ValueRules(rules, style.literals, shape)
    forms = [_parameters(rules, values, form, style) for form in alternatives(shape, shape)]
    return rules.add("arguments", either(forms))


def _affordable(rules: Rules, shape: JSONObject) -> JSONObject:
    """In a grammar that is full, further tools' arguments are only checked afterwards."""
    return _ANY_ARGUMENTS if rules.is_full else shape


def _parameters(rules: Rules, values: ValueRules, form: JSONObject, style: Parameters) -> str:
    def member(key: str, node: JSONObject) -> str:
        is_tagged = bool(style.after_value)
        value = values.unquoted(node, style.after_value) if is_tagged else values.literal(node)
        after_key = rules.add("value", f"{rules.markup(style.after_key)} {value}")
        return rules.add("member", f"{key} {after_key}")

    members = {
        key: member(dumps(key), node)
        for key, node in in_written_order(form, sorts_keys=style.sorts_keys)
    }
    others = undeclared_rule(form, lambda node: member(values.undeclared_key(form), node))
    required = form.get("required", ())
    choices = [] if required else [rules.markup(style.without_any) or '""']
    first, between, last = (
        rules.add("markup", rules.markup(text) or '""')
        for text in (style.before_first, style.between, style.after_last)
    )
    if body := members_rule(rules, members, required, between, others):
        choices.append(f"{first} {body} {last}")
    return either(choices)
