// The main counts. Each links to the list behind it.

import { ofSources, total, waitingRows } from "./counts.js";
import { byId, el, fill } from "./dom.js";
import { ago, brief, rate, several, short, whole } from "./words.js";

function tile(name, count, note, target, tone = "plain") {
  const figure = el("b", { title: whole(count) }, count < 1e7 ? whole(count) : brief(count));
  const content = [el("span", name), " ", figure, " ", el("small", note)];
  return el("li", el(`a.card.tile.${count > 0 ? tone : "plain"}`, { href: `#${target}`, "data-go": target }, content));
}

function ofWatch({ status, pace, now }) {
  const [overdue, held] = [ofSources(status, "overdue").length, ofSources(status, "held").length];
  const last = Object.values(status.sources).map((source) => source.last_seen).filter(Boolean).sort().at(-1);
  const unmatched = total(status.joins, (join) => join.unmatched + join.unmatched_right);
  const read = total(status.sources, (source) => source.rows);
  return [
    tile("Files read", total(status.sources, (source) => source.files), last ? `last: ${ago(last, now)}` : "in all", "deliveries"),
    tile("Overdue", overdue, overdue === 1 ? "delivery" : "deliveries", overdue ? "overdue" : "deliveries", "bad"),
    tile("Held", held, held === 1 ? "file" : "files", held ? "held" : "deliveries", "bad"),
    tile("Rejected", status.rejected, `of ${short(read)} rows`, "rejects", "bad"),
    tile("Waiting", waitingRows(status), `${whole(unmatched)} unmatched`, "waiting", "warn"),
    tile("Rows written", total(status.sinks, (sink) => sink.rows), `${rate(pace[1])} a second`, "results"),
  ];
}

const ofRun = ({ activity, pace, bytes }) => [
  tile("Rows read", activity.rows_in, `${rate(pace[0])} a second`, "flow"),
  tile("Rows written", activity.rows_out, `${rate(pace[1])} a second`, "flow"),
  tile("Per cent read", (100 * bytes[0]) / (bytes[1] || 1), `of ${several(bytes[1], "byte")}`, "flow"),
];

export const drawTiles = (live) => fill(byId("tiles"), live.is_watch ? ofWatch(live) : ofRun(live));
