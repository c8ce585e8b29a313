// The keys that rows wait for, the oldest first, and the near misses among them.

import { waitingRows } from "./counts.js";
import { breakable, el, empty, message, place, table, tag } from "./dom.js";
import { Panel } from "./panel.js";
import { several, span, whole } from "./words.js";

const keyLink = (key) => el("a.key", { href: `#${new URLSearchParams({ key })}` }, key.trim() ? key : "(blank)");

export function nearMisses(found, own, other) {
  if (!found) return null;
  const { examples: [example], fix } = found;
  return el(
    "div.callout",
    el("p", el("b", `${several(found.rows, "row")} would match but for ${found.differences.join(" and ")}. `),
      `${own} has `, el("code", example.key), `; ${other} has `, el("code", example.other), ". Set this, then run ", el("code", "watch --rebuild"), ":"),
    el("pre", el("span.dim", `[${fix.table}]\n`), fix.lines.join("\n")),
    fix.side_effect && el("p", message(`Note that ${fix.side_effect}.`)),
  );
}

export const mayHold = (files) => files.slice(0, 3).map((file) => el("p.note", "A partner may be in ", place(file), ", which is held."));

function draw({ joins, is_cut: isCut }, { now }, { answer }) {
  const sides = Object.entries(joins).flatMap(([name, join]) => [[name, join], [name, join.right]]);
  const groups = sides.filter(([, side]) => side?.keys.length).map(([name, side]) => {
    const note = (key) => key.near_miss !== null && [" ", tag("warn", `${side.waits_for} has ${key.near_miss}`)];
    const row = (key) => [[keyLink(key.key), note(key)], whole(key.rows), span((now - Date.parse(key.since)) / 1000).replace(/ \d+s$/, ""), place(key)];
    const keys = side.distinct_keys === null ? "" : `${several(side.distinct_keys, "key")} of `;
    return el(
      "div.group",
      el("h3", el("span", breakable(name)), " ", el("small", `${several(side.waiting, "row")} of ${side.input}, for ${keys}${side.waits_for}`)),
      answer.from === 0 && nearMisses(side.near_misses, side.input, side.waits_for),
      table(`Keys that ${side.input} waits for in ${name}`, [["Key", "keys"], ["Rows", "number"], ["For", "number"], "First row"], side.keys.map(row)),
      mayHold(side.held),
    );
  });
  const none = answer.from ? "This page has no keys." : "No row was waiting at that commit.";
  return [groups.length ? groups : empty(none), isCut && el("p.note", message("`joinflow pending` lists the further keys."))];
}

const trivial = ({ status }) => waitingRows(status) === 0 && empty("No row is waiting.");

export const waiting = new Panel("waiting", { topic: "waiting", limit: 10, draw, trivial, pages: ["Older", "Newer"] });
