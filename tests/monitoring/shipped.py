"""The dashboard and the alerts, as they are committed."""

import json

import yaml

from tests.control_plane.checkout import DEPLOY, ROOT

MONITORING = DEPLOY / "monitoring"
RULES_FILE = MONITORING / "alerts/rules.yaml"
ALERTS = {
    rule["alert"]: rule
    for group in yaml.safe_load(RULES_FILE.read_text())["groups"]
    for rule in group["rules"]
}
DASHBOARD = json.loads((MONITORING / "dashboard/firstdone.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
MANUAL = ROOT / "docs/metrics.md"


def filled(query, *, node=".+"):
    """As Grafana would send it."""
    for variable, value in {"$node": node, "$__range": "1h", "$__rate_interval": "1m"}.items():
        query = query.replace(variable, value)
    return query


def queries(title, **variables):
    """A panel's queries: by column, else by legend, else by the panel's title."""
    panel = PANELS[title]
    names = [target.get("legendFormat", title) for target in panel["targets"]]
    if panel["type"] == "table":
        names = [*(each["matcher"]["options"] for each in panel["fieldConfig"]["overrides"]), "rank"]
    found = {
        name: filled(target["expr"], **variables)
        for name, target in zip(names, panel["targets"], strict=False)
    }
    assert len(found) == len(panel["targets"])
    return found
