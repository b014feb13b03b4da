"""The kinds of panel that the dashboard is made of."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import (
    BarGaugeDisplayMode,
    BigValueGraphMode,
    SortOrder,
    TooltipDisplayMode,
    VizOrientation,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = bargauge.Panel | stat.Panel | table.Panel | timeseries.Panel
P = TypeVar("P", bargauge.Panel, stat.Panel, table.Panel, timeseries.Panel)
# Each colour from its value upwards. The first has no lower end.
Colours = Sequence[tuple[float | None, str]]

DATASOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
PLAIN: Colours = [(None, "text")]
BAD_ABOVE_ZERO: Colours = [(None, "green"), (1, "red")]
BAD_AT_ZERO: Colours = [(None, "red"), (1, "green")]


class Column(NamedTuple):
    title: str
    query: str
    unit: str = "none"
    colours: Colours = PLAIN
    # Words to show in place of numbers.
    words: Mapping[int, str] = {}


def number(
    title: str, description: str, query: str, *, unit: str = "none", colours: Colours = PLAIN
) -> stat.Panel:
    return (
        _described(stat.Panel(), title, description, unit)
        .span(4)
        .height(4)
        .with_target(_query("A", query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(BigValueGraphMode.NONE)
        .thresholds(_thresholds(colours))
    )


def bars_by_node(title: str, description: str, query: str, *, colours: Colours) -> bargauge.Panel:
    return (
        _described(bargauge.Panel(), title, description, "none")
        .with_target(_query("A", f"sort_desc({query})").instant().legend_format("{{node}}"))
        # Without a display name, a lone bar is drawn with no label.
        .display_name("${__field.labels.node}")
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .orientation(VizOrientation.HORIZONTAL)
        .display_mode(BarGaugeDisplayMode.BASIC)
        .min(0)
        .thresholds(_thresholds(colours))
    )


def graph(title: str, description: str, lines: Mapping[str, str], *, unit: str = "none") -> timeseries.Panel:
    """`lines` maps each legend to its query."""
    panel = (
        _described(timeseries.Panel(), title, description, unit)
        .min(0)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI).sort(SortOrder.DESCENDING))
    )
    for index, (legend, query) in enumerate(lines.items()):
        panel.with_target(_query(_ref(index), query).range().legend_format(legend))
    return panel


def grid(
    title: str,
    description: str,
    *,
    labels: Mapping[str, str],
    columns: Sequence[Column],
    order: Sequence[str] = (),
    rank: str = "",
) -> table.Panel:
    """A row for each set of `labels`, which every column's query must return and which map to their titles.

    `order` has the titles to sort by, with a minus sign before those that descend. Grafana puts an empty cell
    before the lowest, so where that is wrong give `rank`: a query with a value for every row, lowest first.
    """
    panel = _described(table.Panel(), title, description, "none").span(24).min_width(80)
    queries = [column.query for column in columns] + [rank] * bool(rank)
    # As the data source names the values of one query, or of several.
    fields = [f"Value #{_ref(index)}" for index in range(len(queries))] if len(queries) > 1 else ["Value"]
    titles = dict(labels) | {field: column.title for field, column in zip(fields, columns, strict=False)}
    for index, query in enumerate(queries):
        panel.with_target(_query(_ref(index), query).instant().format(PromQueryFormat.TABLE))
    for column in columns:
        panel.override_by_name(column.title, _appearance(column))
    steps: dict[str, object] = {"merge": {}}
    if rank:
        steps["sortBy"] = {"sort": [{"field": fields[-1]}]}
    steps["organize"] = {
        "excludeByName": {field: True for field in ("Time", *fields) if field not in titles},
        "indexByName": {field: index for index, field in enumerate(titles)},
        "renameByName": titles,
    }
    for name, options in steps.items():
        panel.with_transformation(model.DataTransformerConfig(id_val=name, options=options))
    return panel.sort_by(
        [
            common.TableSortByFieldState().display_name(key.removeprefix("-")).desc(key[0] == "-")
            for key in order
        ]
    )


def _appearance(column: Column) -> list[model.DynamicConfigValue]:
    properties: dict[str, object] = {"unit": column.unit}
    if column.colours is not PLAIN:
        properties["thresholds"] = _thresholds(column.colours).build()
        properties["custom.cellOptions"] = {"type": "color-text"}
    if column.words:
        words = {str(value): model.ValueMappingResult(text=word) for value, word in column.words.items()}
        properties["mappings"] = [model.ValueMap(options=words)]
    return [model.DynamicConfigValue(id_val=name, value=value) for name, value in properties.items()]


def _described(panel: P, title: str, description: str, unit: str) -> P:
    return panel.title(title).description(description).unit(unit).datasource(DATASOURCE).span(12).height(8)


def _query(ref: str, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ref).expr(query)


def _ref(index: int) -> str:
    return chr(ord("A") + index)


def _thresholds(colours: Colours) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(value=value, color=colour) for value, colour in colours]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
