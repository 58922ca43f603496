"""The --tolerance of the commands that compare values."""

import math

import click


def _finite(context: click.Context, parameter: click.Parameter, value: float) -> float:
    if not math.isfinite(value):
        raise click.BadParameter("it must be a finite number.")
    return value


tolerance_option = click.option(
    "--tolerance",
    default=1e-3,
    type=click.FloatRange(0),
    callback=_finite,
    show_default=True,
    help="The largest error that counts as agreeing, relative to the size of the values.",
)
