// What are the numbers now? Shows one sink's current table, or its latest rows.

import { breakable, byId, el, empty, fill, goTo, message, onClick, table } from "./dom.js";
import { Panel } from "./panel.js";
import { several, short, whole } from "./words.js";

const isNumber = (cell) => /^-?\d+(\.\d+)?(e[-+]?\d+)?$/i.test(cell);

// Parquet stores a decimal of no stated size with 18 places, and the zeros that all its cells end in only distract.
function withoutPadding(rows, index) {
  const cells = rows.map((row) => row[index]).filter((cell) => cell !== null);
  if (!cells.every((cell) => /^-?\d+\.\d{18}$/.test(cell))) return rows;
  const zeros = Math.min(...cells.map((cell) => cell.match(/0*$/)[0].length));
  return rows.map((row) => row.with(index, row[index]?.slice(0, row[index].length - zeros).replace(/\.$/, "") ?? null));
}

function caption({ view, total, rows, next }, from) {
  const range = (from > 0 || next !== null) && rows.length ? `rows ${whole(from + 1)} to ${whole(from + rows.length)} of ` : "";
  if (view === "table") return `Current table: ${range ? range + whole(total) : several(total, "row")}`;
  return `${view === "latest" ? "Latest rows" : "Latest changes"}, newest first: ${range}${whole(total)} written`;
}

function draw(found, live, { text, answer }) {
  const { columns, note, total } = found;
  const rows = [...columns.keys()].reduce(withoutPadding, found.rows);
  const path = live.activity.nodes.find(({ kind, name }) => kind === "sink" && name === text)?.detail;
  const kind = (index) => (rows.every((row) => row[index] === null || isNumber(row[index])) ? "number" : "cell");
  return [
    el("p.caption", caption(found, answer.from), " ", el("span.place", breakable(path ?? ""))),
    rows.length > 0 && table(`Rows of ${text}`, columns.map((name, index) => [name, kind(index)]), rows),
    note ? el("p.callout", message(note)) : !rows.length && empty(total ? "There are no rows here now." : "It has no rows yet."),
  ];
}

const panel = new Panel("results", { topic: "sink", limit: 10, draw, pages: ["Previous", "Next"], text: null });

// The sink with the fewest rows is most likely a summary, so it is open until the user chooses.
function likeliest({ status, activity }) {
  const inputOf = (name) => activity.edges.find(({ to }) => activity.nodes[to].kind === "sink" && activity.nodes[to].name === name);
  const rank = ([name, { rows }]) => (rows && inputOf(name)?.output === "main" ? rows : Number.MAX_SAFE_INTEGER);
  return Object.entries(status.sinks).sort((a, b) => rank(a) - rank(b))[0]?.[0] ?? null;
}

let isChosen = false;

function drawSinks({ status }) {
  const button = ([name, { rows }]) => el("button", { "data-sink": name, "aria-pressed": name === panel.text }, breakable(name), " ", el("small", short(rows)));
  fill(byId("sinks"), Object.entries(status.sinks).map(button));
}

onClick("sink", (name) => {
  isChosen = true;
  panel.search(name);
  drawSinks(panel.live);
  if (!panel.card.contains(document.activeElement)) goTo(panel.card);
});

export const results = {
  follow(live, isPaused) {
    if (!live.is_watch) return;
    const name = isChosen ? panel.text : likeliest(live);
    if (name !== panel.text) panel.search(name);
    isChosen ||= live.status.sinks[name]?.rows > 0;
    panel.follow(live, isPaused);
    drawSinks(live);
  },
};
