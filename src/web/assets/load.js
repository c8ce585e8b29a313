// How the work is spread over workers and processes.

import { sum } from "./counts.js";
import { breakable, byId, el, empty, fill, table } from "./dom.js";
import { brief, whole } from "./words.js";

const BARS_SHOWN = 8;

function processes({ processes: all, waiting_for: absent }) {
  if (!all.length) return empty("The cluster has not committed yet.");
  const bytes = (count) => el("span", { title: whole(count) }, brief(count));
  const row = ({ address, read_bytes: read, sent_bytes: sent, state_bytes: state }, number) =>
    [String(number), address, absent.includes(address) ? "missing" : "present", bytes(read), bytes(sent), bytes(state)];
  const sizes = ["Bytes read", "Bytes sent", "Bytes of state"].map((name) => [name, "number"]);
  return table("Processes", ["Process", "Address", "Now", ...sizes], all.map(row));
}

function workers({ nodes }) {
  const roles = ({ kind, name, combiner_rows: combined, reducer_rows: reduced }) => [
    { kind, name: `${name}: combiners`, role: "Combiner", rows: combined },
    { kind, name: combined.length ? `${name}: reducers` : name, role: "Reducer", rows: reduced },
  ];
  const groups = nodes.flatMap(roles).filter(({ rows }) => rows.length);
  if (!groups.length) return empty("This topology has no reducer.");
  return groups.map(({ kind, name, role, rows }) => {
    const most = Math.max(...rows, 1);
    const busiest = [...rows.keys()].sort((a, b) => rows[b] - rows[a]).slice(0, BARS_SHOWN).sort((a, b) => a - b);
    const bar = (worker) => [
      el("span.dim", `#${worker}`),
      el("progress", { max: most, value: rows[worker], "aria-label": `${role} ${worker}` }),
      el("span.number", brief(rows[worker])),
    ];
    const skew = sum(rows) > 0 && `busiest ${((most * rows.length) / sum(rows)).toFixed(2)}× the mean`;
    return el(`div.${kind}`, el("h3", el("span", breakable(name)), " ", el("small", skew)), el("div.bars", busiest.map(bar)));
  });
}

export function drawLoad({ activity, status }) {
  fill(byId("load"), workers(activity));
  byId("cluster").hidden = !status.cluster;
  fill(byId("processes"), status.cluster && processes(status.cluster));
}
