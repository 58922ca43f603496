"""What `sensitivity` prints, and its JSON form."""

from collections.abc import Mapping, Sequence
from typing import Any

from inspector.check.mixed_precision import keep_options
from inspector.report import WIDEST_COLUMN, Block, Report, Row, Table
from inspector.sensitivity.half_precision import HalfPrecisionSensitivity
from inspector.sensitivity.layers import PairedLayer
from inspector.sensitivity.quality import Quality
from inspector.sensitivity.quantised import ENOUGH_REGAINED, HARMLESS_BELOW, QuantisedSensitivity
from inspector.sensitivity.recipes import op_name, recipe_for
from runtime.graph.location import Location, locate
from runtime.graph.selection import summarise_ops
from runtime.model import Model, Op
from runtime.patterns import common_glob, repeat_key
from runtime.text import Line, plural, short, show_number

MAX_MODULES = 5
MAX_NAMED = 3


def quantised_report(found: QuantisedSensitivity, skipped: Mapping[str, str], top: int) -> Report:
    model, reference, ranking = found.model, found.reference, found.ranking
    before, after = found.curve[0][1], dict(found.curve)[found.kept]
    # A quantiser takes the names of the float model that it reads.
    source = reference if reference.format == model.format else model

    def named_ops(layer: PairedLayer) -> list[Op]:
        return [source.ops[index] for index in (layer.reference_ops if source is reference else [layer.main_op])]

    def location(layer: PairedLayer) -> Location:
        return locate(reference, reference.ops[layer.main_reference_op]) or locate(model, model.ops[layer.main_op])

    ranked = [(found.layers[position], quality) for position, quality in ranking.layers]
    kept = list(dict.fromkeys(op for layer in found.keep for op in named_ops(layer)))
    recipe = recipe_for(source, kept, any(each.quant for each in model.tensors)) if kept else None
    over = f"over {plural(before.inputs, 'input')}"
    if not ranked:
        headline = f"No layer of {model.path.name} differs from {reference.path.name}."
    elif recipe:
        count = f"{found.kept:,} of {plural(len(found.layers), 'quantised layer')}"
        headline = f"Keeping {count} in float takes {_change(before, after)}, {over}."
    elif before.harm <= HARMLESS_BELOW:
        headline = f"Nothing has to stay in float: the quantised model has {_summary(before)}, {over}."
    else:
        headline = f"No short list helps: the quantised model has {_summary(before)}, {over}."
    blocks: list[Block] = [Line(headline, "heading"), *found.notes]
    if before.harm > HARMLESS_BELOW and after.harm > before.harm / 2 and len(found.layers) > top:
        blocks.append(
            "The harm is spread over many layers. Try more bits or finer scales, or a longer list with --top."
        )
    elif found.kept == top < len(found.layers) and after.harm > (1 - ENOUGH_REGAINED) * before.harm:
        blocks.append(f"The harm is still falling at the end of the list. --top {2 * top} tries a longer one.")
    if ranked:
        rows = [
            (_op_cells(model, model.ops[layer.main_op], location(layer)), quality) for layer, quality in ranked[:top]
        ]
        blocks += [
            "",
            "With one layer quantised, and all others in float:",
            _table([">#", "op", "name", "module"], rows),
        ]
    if ranking.modules:
        rows = [([".".join(scope)], quality) for scope, quality in ranking.modules[:MAX_MODULES]]
        blocks += ["", "With one module quantised:", _table(["module"], rows)]
    if ranked:
        rows = [
            ([f"{length:,}" + " *" if length == found.kept and recipe else f"{length:,}  "], quality)
            for length, quality in found.curve
        ]
        blocks += ["", "With the first layers of that ranking in float, and all others quantised:"]
        blocks.append(_table([">layers"], rows))
    if recipe:
        blocks += ["", recipe.instruction, *recipe.lines]
    data = {
        "ranking": [
            _op_data(model, model.ops[layer.main_op], location(layer))
            | {"names": [op_name(source, op) for op in named_ops(layer)]}
            | quality.data()
            for layer, quality in ranked
        ],
        "modules": [{"module": ".".join(scope)} | quality.data() for scope, quality in ranking.modules],
        "keep": [op_name(source, op) for op in kept],
        "curve": [{"layers": length} | quality.data() for length, quality in found.curve],
        "recipe": recipe and {"quantiser": recipe.quantiser, "text": "\n".join(recipe.lines)},
        "layers": len(found.layers),
        "unmeasured_below": ranking.unmeasured_below,
    }
    return _with_inputs(blocks, data, before, skipped)


def half_precision_report(model: Model, found: HalfPrecisionSensitivity, skipped: Mapping[str, str]) -> Report:
    keep, name = summarise_ops(model, {*found.precision.kept, *found.keep}), found.precision.name
    before, after = found.curve[0][1], found.curve[-1][1]
    over = f"over {plural(before.inputs, 'input')}"

    def named(ops: Sequence[int]) -> str:
        patterns, scopes = summarise_ops(model, ops), {model.ops[index].scope for index in ops}
        if len(patterns) <= MAX_NAMED:
            return ", ".join(patterns)
        if all(scopes) and len(set(map(repeat_key, scopes))) == 1:
            return f"ops directly in {common_glob(scopes)}"
        return f"{', '.join(patterns[:MAX_NAMED])} and {len(patterns) - MAX_NAMED:,} more"

    if found.keep:
        headline = (
            f"In simulated {name}, keeping {named(found.keep)} in float32 takes {_change(before, after)}, {over}."
        )
    else:
        headline = f"In simulated {name}, nothing has to stay in float32: the outputs have {_summary(before)}, {over}."
    rows = [([named(group), f"{len(group):,}"], quality) for group, quality in found.ranking]
    blocks: list[Block] = [Line(headline, "heading"), "", f"With only these ops in {name}:"]
    blocks.append(_table(["ops", ">count"], rows))
    if found.keep:
        rows = [([f"+ {named(group)}" if group else "nothing"], quality) for group, quality in found.curve]
        blocks += ["", "As the list to keep in float32 grows:", _table(["kept"], rows)]
        blocks += ["", f"--precision {name} {keep_options(keep)}"]
    data = {
        "ranking": [
            _op_data(model, model.ops[group[0]], locate(model, model.ops[group[0]]))
            | {"names": summarise_ops(model, group)}
            | quality.data()
            for group, quality in found.ranking
        ],
        "keep": keep,
        "curve": [{"names": summarise_ops(model, group)} | quality.data() for group, quality in found.curve],
        "precision": {"name": name, "simulated": True},
    }
    return _with_inputs(blocks, data, before, skipped)


def _with_inputs(blocks: list[Block], data: dict[str, Any], quality: Quality, skipped: Mapping[str, str]) -> Report:
    if skipped:
        heading = Line(f"{plural(len(skipped), 'input')} could not be used", "warning")
        blocks[1:1] = ["", heading, Table(["", ""], list(map(Row, skipped.items())), wraps=True)]
    unchecked = [{"input": name, "error": error} for name, error in skipped.items()]
    return Report(blocks, data | {"inputs": quality.inputs, "unchecked": unchecked})


def _op_cells(model: Model, op: Op, location: Location) -> list[str]:
    return [str(op.index), op.type, short(op_name(model, op), WIDEST_COLUMN), location.module]


def _op_data(model: Model, op: Op, location: Location) -> dict[str, Any]:
    tensor = model.labels[op.writes[0]] if op.writes else None
    return {
        "op": op_name(model, op),
        "type": op.type,
        "tensor": tensor,
        "module": location.module or None,
        "source": location.line or None,
    }


def _measures(quality: Quality) -> dict[str, str]:
    """The measures as text, by column title. If all outputs are class scores, the harm is the KL divergence."""
    data = quality.data()
    shown = {"harm" if quality.other_outputs or not quality.rows else "KL divergence": show_number(quality.harm, 3)}
    if quality.rows:
        shown["top-1 agreement"] = f"{data['top1']:.0%}"
    return shown | {"SQNR": f"{show_number(round(data['sqnr'], 1))} dB"}


def _table(columns: list[str], rows: Sequence[tuple[list[str], Quality]]) -> Table:
    titles = [f">{title}" for title in _measures(rows[0][1])] if rows else []
    return Table([*titles, *columns], [Row([*_measures(quality).values(), *cells]) for cells, quality in rows])


def _summary(quality: Quality) -> str:
    return " and ".join(f"{title} {text}" for title, text in list(_measures(quality).items())[:2])


def _change(before: Quality, after: Quality) -> str:
    columns = list(zip(_measures(before).items(), _measures(after).values(), strict=False))[:2]
    return " and ".join(f"the {title} from {old} to {new}" for (title, old), new in columns)
