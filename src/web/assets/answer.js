// Where is this row? Shows the answer of `why`: each row's path through the graph, and where it is now.
// The value stands in the page's address, so an answer can be linked to.

import { breakable, byId, el, fill, goTo, message, onClick, place, tag } from "./dom.js";
import { Panel } from "./panel.js";
import { mayHold, nearMisses } from "./waiting.js";
import { sentence, several } from "./words.js";

const [FEW_ROWS, MANY_ROWS] = [5, 100];
const TONES = { written: "good", counted: "good", held: "bad", rejected: "bad", waiting: "warn", unread: "warn", expired: "warn", unmatched: "warn" };

const toneOf = (fate) => (Object.hasOwn(TONES, fate) ? TONES[fate] : "plain");
const nameOf = (title) => title.slice(title.indexOf(".") + 1);

function cells(all, found = []) {
  const cell = ([name, value]) => el("span.pair", el("span.dim", `${name} `), found.includes(name) ? el("mark", value) : (value ?? el("i.dim", "null")), " ");
  return el("p.pairs", Object.entries(all ?? {}).map(cell));
}

// A later path of a row starts where it parts from the first.
function path({ fate, text, steps }, number, [first]) {
  const own = number === 0 ? 0 : steps.findIndex((step, index) => step.text !== first.steps[index]?.text);
  // A phone shows no tooltip, so a step names its partner itself.
  const partner = (step) => step.outcome === "matched" && step.file && [" with ", place(step)];
  const kind = (index) => `li${index === 0 ? ".first" : ""}.${index === steps.length - 1 ? `${toneOf(fate)}.last` : "plain"}`;
  const item = (step, index) =>
    el(kind(index), el("span.step", { title: step.text.replaceAll("`", "") }, el("b", breakable(nameOf(step.node))), " ", step.outcome, partner(step)));
  return el("div.path", el("ol", own > 0 && el("li.first.dim", "also"), steps.map(item).slice(own)), el("p", message(sentence(text))));
}

const traced = (row) =>
  el("li", el("p", tag(toneOf(row.fate), row.fate), " ", place(row)), cells(row.cells, row.columns), row.paths.map(path));

// Lists what the joins, distincts and aggregates store under the value as a key.
function stored(found) {
  const item = ([input, row]) =>
    el("li", el("p", tag(toneOf(row.state === "waiting" && row.state), row.state === "held" ? "stored" : row.state), " ", input && el("b", `${input} `), el("code", row.key), " ", place(row)), cells(row.cells));
  const group = (kind, name, rows, left, ...rest) =>
    rows.length > 0 &&
    el("div.group", el("h3", name, " ", el("small", `what this ${kind} stores`)), el("ul.items", rows.map(item)), left > 0 && el("p.note", `and ${several(left, "more row")}`), rest);
  const joins = Object.entries(found.joins).map(([name, { left, right, near_misses: misses, held }]) => {
    const rows = ["rows", "similar"].flatMap((list) => [left, right].flatMap((side) => side[list].map((row) => [side.input, row])));
    // The paths already show a row that has a file and a line.
    const isNew = ([, row]) => !found.rows.some(({ file, line }) => file === row.file && line === row.line);
    const hints = [nearMisses(misses, left.input, right.input), left.waiting + right.waiting > 0 && mayHold(held)];
    return group("join", name, rows.filter(isNew), 0, hints) || hints;
  });
  const others = ["distinct", "aggregate"].flatMap((kind) =>
    Object.entries(found[`${kind}s`]).map(([name, { rows, count }]) => group(kind, name, rows.map((row) => ["", row]), count - rows.length)),
  );
  return [joins, others];
}

function draw(found, _, { limit }) {
  const { summary, rows, outputs, unsearched, more } = found;
  const output = (row) => el("li", el("p", tag("good", "written"), " ", el("b", `${row.sink} `), place(row)), cells(row.cells));
  const gap = ({ text }) => el("li", message(text));
  return [
    // The summary may start with the name of a file, whose case must stay.
    el("p.verdict", message(summary)),
    rows.length + outputs.length > 0 && el("ul.items", rows.map(traced), outputs.map(output)),
    more && (limit < MANY_ROWS ? el("button", { "data-all": "" }, "Show more rows") : el("p.note", message("`joinflow why --limit` lists the further rows."))),
    stored(found),
    unsearched.length > 0 && el("div.group", el("h3", "Not searched"), el("ul.note", unsearched.map(gap))),
  ];
}

export const answer = new Panel("answer", { topic: "why", limit: FEW_ROWS, draw, text: null });

// Gives the titles of the nodes that the open answer's rows have passed.
export const nodesOnPath = () =>
  new Set((answer.answer?.value.rows ?? []).flatMap(({ paths }) => paths.flatMap(({ steps }) => steps.map(({ node }) => node))));

let opener = null;

function open() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key") || null;
  const wasOpen = !answer.card.hidden;
  if (!wasOpen) opener = document.activeElement;
  [answer.card.hidden, answer.limit] = [key === null, FEW_ROWS];
  answer.search(key);
  if (key !== null) {
    byId("key").value = key;
    fill(byId("asked"), key);
    goTo(answer.card);
  } else if (wasOpen) {
    (opener?.isConnected && opener !== document.body ? opener : byId("key")).focus();
  }
}

function navigate(key) {
  history.pushState(null, "", key ? `#${new URLSearchParams({ key })}` : "#");
  open();
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  navigate(byId("key").value.trim());
});
onClick("close", () => navigate(null));
onClick("all", () => {
  answer.limit = MANY_ROWS;
  answer.load();
  answer.card.focus({ preventScroll: true });
});
addEventListener("keydown", ({ key }) => key === "Escape" && !answer.card.hidden && navigate(null));
addEventListener("hashchange", open);
open();
