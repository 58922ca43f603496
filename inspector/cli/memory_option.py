"""The --memory option, for the commands that keep the tensors of a run."""

import re

import click


def _bytes(_: click.Context, __: click.Parameter, text: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d*)?)\s*(?:([kmgt])i?)?b?", text.strip().lower())
    if not found:
        raise click.BadParameter(f"{text!r} is not a size such as 512MiB or 2G.")
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


memory_option = click.option(
    "--memory", default="1GiB", callback=_bytes, metavar="SIZE", help="For the tensors that are kept. [default: 1GiB]"
)
