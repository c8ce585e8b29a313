// The rejected rows, each in full, and the truth about those whose files are gone.

import { el, empty, goTo, message, onClick, place, tag } from "./dom.js";
import { Panel } from "./panel.js";
import { sentence, several, whole } from "./words.js";

const item = (row) =>
  el("li", place(row), " ", tag("plain", row.node), el("p.cause", message(sentence(row.reason))), row.raw && el("code.raw", row.raw));

function gone({ missing, rejected }) {
  const which = missing === rejected ? several(rejected, "rejected row") : `${whole(missing)} of the ${whole(rejected)} rejected rows`;
  return el("p.callout", `${which} can no longer be shown, because files of the rejects folder have been moved or deleted.`);
}

function draw(found, _, { text }) {
  const nothing = text ? ["No rejected row in the folder has ", el("code", text), "."] : !found.missing && "The rejected rows are being written.";
  return [found.missing > 0 && gone(found), found.rows.length ? el("ul.items", found.rows.map(item)) : nothing && empty(nothing)];
}

const trivial = ({ status }) => status.rejected === 0 && empty("No row has been rejected.");

export const rejects = new Panel("rejects", { topic: "rejects", limit: 10, draw, trivial });

onClick("rejects-of", (file) => {
  rejects.search(file);
  goTo(rejects.card);
});
