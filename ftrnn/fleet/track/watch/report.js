// Plotly reads markup in its labels, so users' names go only into text nodes, and never to Plotly.
"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const systems = JSON.parse(data.systems);
const changes = JSON.parse(data.changes);
const rows = [...document.querySelectorAll("tbody tr")];
const CONFIG = { displaylogo: false, responsive: true, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]] };
let shown = 0;

for (const { columns } of [data.series, data.trends]) {
  for (const [name, [size, text]] of Object.entries(columns)) {
    const characters = atob(text);
    const bytes = new Uint8Array(characters.length).map((_, at) => characters.charCodeAt(at));
    columns[name] = new (size === 4 ? Float32Array : Float64Array)(bytes.buffer);
  }
}

const runs = (table) => table.runs.filter((run) => run.system === shown);
const column = (table, name, run) => (run ? Array.from(table.columns[name].subarray(run.start, run.end)) : []);

// As text, since Plotly would read milliseconds in the reader's zone.
function places(table, run) {
  const found = column(table, "x", run);
  return data.axis === "date" ? found.map((x) => new Date(x).toISOString().slice(0, -1)) : found;
}

function offer(select, names, chosen) {
  select.replaceChildren(...[...new Set(names)].map((name) => new Option(name, name, false, name === chosen)));
}

function layout(yaxis) {
  const shapes = changes
    .filter((x) => x.system === shown && x.output === byId("output").value && x.since !== null)
    .map((x) => ({ type: "rect", x0: x.since, x1: x.until, yref: "paper", y0: 0, y1: 1, layer: "below",
                   fillcolor: "#fbe3d0", line: { width: 0 } }));
  const xaxis = data.axis === "date" ? { type: "date" } : { type: "linear", title: { text: data.axis } };
  return { shapes, xaxis, yaxis, margin: { l: 60, r: 10, t: 30, b: 45 }, hovermode: "x",
           legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" } };
}

function drawSeries() {
  const output = byId("output").value;
  const run = runs(data.series).find((x) => x.output === output);
  const line = (name, color) => ({ name, x: places(data.series, run), y: column(data.series, name, run),
                                   mode: name === "measured" ? "lines+markers" : "lines",
                                   marker: { size: 2 }, line: { color, width: 1.2 } });
  Plotly.react("series", [line("measured", "#303030"), line("expected", "#1f6fb4")], layout({}), CONFIG);
  const kinds = runs(data.trends).filter((x) => x.output === output).map((x) => x.kind);
  offer(byId("kind"), kinds, systems[shown][1]);
  drawTrend();
}

function drawTrend() {
  const kind = byId("kind").value;
  const run = runs(data.trends).find((x) => x.output === byId("output").value && x.kind === kind);
  const trace = { x: places(data.trends, run), y: column(data.trends, "size", run), mode: "markers",
                  marker: { color: "#1f6fb4" },
                  error_y: { array: column(data.trends, "error", run).map((x) => 2 * x), thickness: 1, width: 2 } };
  const isShare = /^(gain|constant)/.test(kind) || kind === "error size";
  const found = layout({ tickformat: isShare ? "+.1~%" : "", rangemode: "tozero" });
  found.xaxis.range = [...byId("series").layout.xaxis.range];
  Plotly.react("trend", [trace], found, CONFIG);
}

function show() {
  rows[shown].classList.remove("shown");
  const asked = Number(location.hash.slice(1));
  shown = rows[asked] ? asked : 0;
  rows[shown].classList.add("shown");
  byId("name").textContent = `${rows[shown].cells[0].textContent}: ${rows[shown].cells[1].textContent}`;
  const items = changes.filter((x) => x.system === shown)
    .map((x) => Object.assign(document.createElement("li"), { textContent: x.text }));
  byId("changes").replaceChildren(...items);
  offer(byId("output"), runs(data.series).map((x) => x.output), systems[shown][0]);
  drawSeries();
}

rows.forEach((row, at) => row.addEventListener("click", () => { location.hash = at; }));
byId("filter").addEventListener("input", ({ target }) => {
  for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(target.value.toLowerCase());
});
byId("output").addEventListener("change", drawSeries);
byId("kind").addEventListener("change", drawTrend);
addEventListener("hashchange", show);
show();
byId("series").on("plotly_relayout", () => Plotly.relayout("trend", { "xaxis.range": [...byId("series").layout.xaxis.range] }));
