// Reads table panels, each with Prometheus' answers to its queries, and writes the tables that Grafana would show.
// The transformations are Grafana's own. The data source and the table are not in the package, so their
// small parts are written here.
globalThis.window = globalThis;
const grafana = require("@grafana/data");
const { lastValueFrom } = require("rxjs");

grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(grafana.standardTransformers))].map((each) => ({ id: each.id, name: each.name, transformation: each })),
);

// As the Prometheus data source gives a query whose format is "table". One with no series has no label fields.
function frameOf(refId, series, queries) {
  const labels = [...new Set(series.flatMap((each) => Object.keys(each.metric).sort()))];
  const field = (name, type, read) => ({ name, type, config: {}, values: series.map(read) });
  return {
    refId,
    length: series.length,
    fields: [
      field("Time", "time", (each) => each.value[0] * 1000),
      ...labels.map((label) => field(label, "string", (each) => each.metric[label] ?? "")),
      field(queries > 1 ? `Value #${refId}` : "Value", "number", (each) => parseFloat(each.value[1])),
    ],
  };
}

// As the table sorts: an empty cell is the lowest.
function byColumns(keys) {
  return (one, other) => {
    for (const { displayName, desc } of keys) {
      const [a, b] = [one, other].map((row) => row[displayName] ?? -Infinity);
      if (a !== b) return a < b === !desc ? -1 : 1;
    }
    return 0;
  };
}

async function tableOf({ panel, answers }) {
  const given = panel.targets.map(({ refId }, at) => frameOf(refId, answers[at], answers.length));
  const frames = await lastValueFrom(grafana.transformDataFrame(panel.transformations, given));
  if (frames.length !== 1) throw new Error(`${panel.title} falls apart into ${frames.length} tables`);
  const [frame] = frames;
  const titles = frame.fields.map((field) => grafana.getFieldDisplayName(field, frame, frames));
  const unitOf = (field) =>
    panel.fieldConfig.overrides
      .filter(({ matcher }) => grafana.getFieldMatcher(matcher)(field, frame, frames))
      .flatMap(({ properties }) => properties)
      .find(({ id }) => id === "unit")?.value ?? null;
  const byTitle = (read) => Object.fromEntries(frame.fields.map((field, at) => [titles[at], read(field)]));
  const rows = Array.from({ length: frame.length }, (_, row) => byTitle((field) => field.values[row] ?? null));
  return { units: byTitle(unitOf), rows: rows.sort(byColumns(panel.options.sortBy ?? [])) };
}

Promise.all(JSON.parse(require("fs").readFileSync(0)).map(tableOf)).then((tables) => console.log(JSON.stringify(tables)));
