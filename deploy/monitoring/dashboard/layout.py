"""The dashboard: its variables, and its rows from top to bottom."""

from itertools import count

from grafana_foundation_sdk.builders.dashboard import Dashboard, DatasourceVariable, QueryVariable, Row
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model

from deploy.monitoring.dashboard import hardware, health, queue, scheduling
from deploy.monitoring.dashboard.panels import DATASOURCE

# Between them they name nodes with a probe, nodes whose probe is down, and nodes with declared figures.
_NAMING_NODES = '{__name__=~"up|firstdone_node_score|firstdone_placements_total", job=~"firstdone(-probe)?"}'


def dashboard_json() -> str:
    nodes = (
        QueryVariable("node")
        .label("Node")
        .datasource(DATASOURCE)
        .query(f"label_values({_NAMING_NODES}, node)")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".+")
        .current(model.VariableOption(text="All", value="$__all"))
    )
    dashboard = (
        Dashboard("firstdone")
        .uid("firstdone")
        .description("What is waiting, where GPU pods went and why, and what each node measures.")
        .tags(["firstdone", "kubernetes", "gpu"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(nodes)
    )
    rows = {
        "The queue": queue.waiting() + scheduling.decisions(),
        "The queue over time": queue.over_time(),
        "Holds and outcomes": scheduling.outcomes(),
        "Nodes": hardware.nodes(),
        "Health": health.extender() + health.probes(),
    }
    ids = count(1)
    for title, panels in rows.items():
        dashboard.with_row(Row(title).id(next(ids)))
        for panel in panels:
            dashboard.with_panel(panel.id(next(ids)))
    return JSONEncoder(sort_keys=True, indent=1).encode(dashboard.build()) + "\n"
