// The lists and tables.

import { brief, el, rate, several, span, sum, titled, whole } from "./dom.js";

const HELD_SHOWN = 20;
const BARS_SHOWN = 8;

const nothing = (text) => el("p.empty", text);
const place = ({ file, line }) => (file ? el("span.place", file, el("span.dim", `:${line}`)) : "");
const age = ({ since }, now) => span((now - Date.parse(since)) / 1000);
const keyLink = (key) => Object.assign(el("a.key", key), { href: `#${new URLSearchParams({ key })}` });

// A heading's classes, as in "Rows.number", are those of its column.
function table(headings, rows) {
  const columns = headings.map((heading) => heading.split("."));
  const cell = (tag, column, content) => el([tag, ...columns[column].slice(1)].join("."), content);
  const head = el("tr", columns.map(([name], column) => cell("th", column, name)));
  const body = rows.map((row) => el("tr", row.map((content, column) => cell("td", column, content))));
  return el("div.scroll", el("table", el("thead", head), el("tbody", body)));
}

export const heldFiles = (status) => Object.values(status.sources).flatMap((source) => source.held);

export function tiles({ status, activity, history, bytes, is_watch: isWatch }) {
  const total = (nodes, count) => sum(Object.values(nodes).map(count));
  const [first, last] = [history.at(-6) ?? history[0], history.at(-1)];
  const pace = (name) => `${rate(first === last ? 0 : (last[name] - first[name]) / (last.seconds - first.seconds))} a second`;
  const tile = (name, count, note, tone) =>
    el(`div.card.tile.${count > 0 ? tone : "plain"}`, el("dt", name), titled(el("dd", count < 1e7 ? whole(count) : brief(count)), whole(count)), el("dd.note", note));
  if (!isWatch) {
    return [
      tile("Rows read", activity.rows_in, pace("rows_in"), "plain"),
      tile("Rows written", activity.rows_out, pace("rows_out"), "plain"),
      tile("Per cent read", (100 * bytes[0]) / (bytes[1] || 1), `of ${several(bytes[1], "byte")}`, "plain"),
    ];
  }
  const unmatched = total(status.joins, (join) => join.unmatched + join.unmatched_right);
  return [
    tile("Rows read", total(status.sources, (source) => source.rows), pace("rows_in"), "plain"),
    tile("Rows written", total(status.sinks, (sink) => sink.rows), pace("rows_out"), "plain"),
    tile("Waiting", total(status.joins, (join) => join.waiting + join.waiting_right), `${whole(unmatched)} unmatched`, "warn"),
    tile("Rejected", status.rejected, "rows in all", "bad"),
    tile("Held files", heldFiles(status).length, `${several(total(status.sources, (source) => source.files), "file")} read`, "bad"),
  ];
}

export function processes({ processes: all, waiting_for: absent }) {
  if (!all.length) return nothing("The cluster has not committed yet.");
  const bytes = (count) => titled(el("span", brief(count)), whole(count));
  const row = ({ address, read_bytes: read, sent_bytes: sent, state_bytes: state }, number) =>
    [String(number), address, absent.includes(address) ? "missing" : "present", bytes(read), bytes(sent), bytes(state)];
  return table(["Process", "Address", "Now", "Bytes read.number", "Bytes sent.number", "Bytes of state.number"], all.map(row));
}

export function load({ nodes }) {
  const roles = ({ kind, name, combiner_rows: combined, reducer_rows: reduced }) => [
    { kind, name: `${name}: combiners`, role: "Combiner", rows: combined },
    { kind, name: combined.length ? `${name}: reducers` : name, role: "Reducer", rows: reduced },
  ];
  const groups = nodes.flatMap(roles).filter(({ rows }) => rows.length);
  if (!groups.length) return nothing("This topology has no reducer.");
  return groups.map(({ kind, name, role, rows }) => {
    const most = Math.max(...rows, 1);
    const busiest = [...rows.keys()].sort((a, b) => rows[b] - rows[a]).slice(0, BARS_SHOWN).sort((a, b) => a - b);
    const bar = (worker) => [
      el("span.dim", `#${worker}`),
      Object.assign(el("progress"), { max: most, value: rows[worker], ariaLabel: `${role} ${worker}` }),
      el("span.number", brief(rows[worker])),
    ];
    const skew = sum(rows) > 0 && `busiest ${((most * rows.length) / sum(rows)).toFixed(2)}× the mean`;
    return el(`div.group.${kind}`, el("h3", name, el("small", skew)), el("div.bars", busiest.map(bar)));
  });
}

export function held(status) {
  const files = heldFiles(status);
  if (!files.length) return nothing("No file is held.");
  const more = files.length > HELD_SHOWN && nothing(`and ${whole(files.length - HELD_SHOWN)} more`);
  return [el("ul", files.slice(0, HELD_SHOWN).map(({ file, reason }) => el("li", el("span.place", file), el("p", reason)))), more];
}

export function rejects(rows) {
  if (!rows.length) return nothing("No row has been rejected.");
  const item = (row) => el("li", place(row), " ", el("span.tag.plain", row.node), el("p", row.reason), el("code.raw", row.raw));
  return el("ul", rows.map(item));
}

function nearMisses(found, own, other) {
  if (!found) return null;
  const { examples: [example], fix } = found;
  return el(
    "div.callout",
    el("p", el("b", `${several(found.rows, "row")} would match but for ${found.differences.join(" and ")}. `),
      `${own} has `, el("code", example.key), `; ${other} has `, el("code", example.other), ". Set this, then run ", el("code", "watch --rebuild"), ":"),
    el("pre", el("span.dim", `[${fix.table}]\n`), fix.lines.join("\n")),
    fix.side_effect && el("p", `Note that ${fix.side_effect}.`),
  );
}

const mayHold = (files) => files.slice(0, 3).map(({ file }) => el("p.note", "A partner may be in ", el("span.place", file), ", which is held."));

export function waiting({ joins }, now) {
  const sides = Object.entries(joins).flatMap(([name, join]) => [[name, join], [name, join.right]]);
  const groups = sides.filter(([, side]) => side?.waiting).map(([name, side]) => {
    const note = (key) => key.near_miss !== null && el("span.tag.warn", `${side.waits_for} has ${key.near_miss}`);
    const row = (key) => [[keyLink(key.key), " ", note(key)], whole(key.rows), age(key, now), place(key)];
    const keys = side.distinct_keys === null ? "" : `${several(side.distinct_keys, "key")} of `;
    return el(
      "div.group",
      el("h3", name, el("small", `${several(side.waiting, "row")} of ${side.input}, for ${keys}${side.waits_for}`)),
      nearMisses(side.near_misses, side.input, side.waits_for),
      table(["Key", "Rows.number", "Waiting.number", "First row.spare"], side.keys.map(row)),
      mayHold(side.held),
    );
  });
  return groups.length ? groups : nothing("No row is waiting.");
}

function heldRows(rows, count) {
  const cells = (row) => Object.entries(row.cells).map(([name, value]) => el("span.cell", el("span.dim", `${name} `), value ?? el("i.dim", "null")));
  const item = ([label, row]) =>
    el("li", el("b", label), " ", el("code", row.key), " ", el(`span.tag.${row.state === "waiting" ? "warn" : "plain"}`, row.state), " ",
      place(row), el("span.dim", ` · ${span(row.age_seconds)} ago`), el("p", cells(row)));
  return [el("ul", rows.map(item)), count > 0 && el("p.note", `and ${several(count, "more row")}`)];
}

export function answer(found) {
  const group = (kind, name, verdict, ...rest) => el("div.group", el("h3", name, el("small", kind)), el("p.verdict", `${verdict}.`), rest);
  const joins = Object.entries(found.joins).map(([name, { verdict, left, right, near_misses: misses, held: files }]) => {
    const rows = ["rows", "similar"].flatMap((list) => [left, right].flatMap((side) => side[list].map((row) => [side.input, row])));
    const more = left.count + right.count - left.rows.length - right.rows.length;
    return group("join", name, verdict, heldRows(rows, more), nearMisses(misses, left.input, right.input), mayHold(files));
  });
  const others = ["distinct", "aggregate"].flatMap((kind) =>
    Object.entries(found[`${kind}s`]).map(([name, { verdict, rows, count }]) =>
      group(kind, name, verdict, heldRows(rows.map((row) => ["", row]), count - rows.length)),
    ),
  );
  const rows = (node) => node.querySelectorAll("li").length;
  const all = [...joins, ...others].sort((a, b) => rows(b) - rows(a));
  return all.length ? all : nothing("No node of this topology holds rows by key.");
}
