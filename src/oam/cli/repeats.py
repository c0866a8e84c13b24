"""Refuses a flag that is given two values and takes one. click would keep the last in silence."""

import copy

import click


def refuse_repeats(command: click.Command, arguments: list[str]) -> None:
    while isinstance(command, click.Group) and arguments and arguments[0] in command.commands:
        command, arguments = command.commands[arguments[0]], arguments[1:]
    params = [copy.copy(param) for param in command.params]
    single = [p for p in params if isinstance(p, click.Option) and not (p.multiple or p.is_flag)]
    for option in single:
        option.multiple = True
    lenient = click.Context(command, resilient_parsing=True, **command.context_settings)
    given, _, _ = click.Command(None, params=params).make_parser(lenient).parse_args([*arguments])
    for option in single:
        values = given.get(str(option.name))
        if isinstance(values, list) and len(set(values)) > 1:
            raise click.UsageError(f"{max(option.opts, key=len)} takes one value, but has two.")
