// What needs the operator now: missing folders, ends that are down, overdue sources and held files.

import { ofSources } from "./counts.js";
import { byId, el, fill, message, onClick, place, tag } from "./dom.js";
import { moment, sentence, several, whole } from "./words.js";

const SHOWN_AT_FIRST = 3;
const SHOWN_NEXT = 50;

const shown = {};

// Each kind has a `summary` for the bar, and gives the subject and the cause of each of its `items`.
export function problemsOf({ status, missing, now }) {
  const one = (items, single, many) => (items.length === 1 ? single(items[0]) : `${whole(items.length)} ${many}`);
  const absent = status.cluster?.waiting_for ?? [];
  const [overdue, held] = [ofSources(status, "overdue"), ofSources(status, "held")];
  overdue.sort((a, b) => Date.parse(a.due) - Date.parse(b.due));
  const withdrawing = ofSources(status, "withdrawing").filter((file) => file.needs_rebuild);
  const late = ({ source, key }) => (key === null ? source : `${source}: ${key}`);
  const kinds = [
    {
      id: "missing", label: "Missing", items: missing,
      summary: one(missing, ({ path }) => `${path} is missing`, "watched paths are missing"),
      describe: ({ source, path }) => [place({ file: path }), `It does not exist, so source \`${source}\` gets no files from it.`],
    },
    {
      id: "absent", label: "Absent", items: absent,
      summary: `Waiting for ${absent.join(", ")}`,
      describe: (address) => [el("code", address), "Nothing is committed until this process of the cluster is back."],
    },
    {
      id: "down", label: "Down", items: status.outages,
      summary: one(status.outages, ({ end }) => `Waiting for ${end}`, "ends are down"),
      describe: ({ end, cause, since }) => [el("b", message(end)), `${sentence(cause)} It has been down since ${moment(since, now)}.`],
    },
    {
      id: "overdue", label: "Overdue", items: overdue,
      summary: one(overdue, (item) => `${late(item)} is overdue`, "deliveries are overdue"),
      describe: (item) => [
        el("b", late(item)),
        `It has been due since ${moment(item.due, now)}. ${item.last_seen ? `Its last file came at ${moment(item.last_seen, now)}.` : "No file has come yet."}`,
      ],
    },
    {
      id: "held", label: "Held", items: held,
      summary: several(held.length, "file is held", "files are held"),
      describe: (file) => [place(file), sentence(file.reason)],
    },
    {
      id: "withdrawing", label: "Withdrawn", items: withdrawing,
      summary: several(withdrawing.length, "withdrawal needs a rebuild", "withdrawals need a rebuild"),
      describe: (file) => [place(file), "Its rows still count until you run `watch --rebuild`."],
    },
    {
      id: "undelivered", label: "Notify", items: status.undelivered?.cause ? [status.undelivered] : [],
      summary: "Notifications are failing",
      describe: ({ events, cause }) => [el("b", several(events, "event waits", "events wait")), sentence(cause)],
    },
  ];
  return kinds.filter(({ items }) => items.length);
}

export function drawProblems(problems) {
  byId("problems").hidden = !problems.length;
  const list = ({ id, label, items, describe }) => {
    const count = (shown[id] ??= SHOWN_AT_FIRST);
    const item = ([subject, cause]) => el("li", tag("bad", label), el("div", subject, " ", el("span.cause", message(cause))));
    const rest = items.length - count;
    const more = items.length > SHOWN_AT_FIRST &&
      el("button.link", { "data-more": rest > 0 ? id : `-${id}` }, rest > 0 ? `Show ${whole(Math.min(rest, SHOWN_NEXT))} more of ${whole(items.length)}` : "Show fewer");
    return el("div.kind-of-problem", { id, tabindex: -1 }, el("ul", items.slice(0, count).map(describe).map(item)), more);
  };
  fill(byId("problems").querySelector(".body"), problems.map(list));
}

export function onMoreProblems(redraw) {
  onClick("more", (id) => {
    if (id.startsWith("-")) shown[id.slice(1)] = SHOWN_AT_FIRST;
    else shown[id] += SHOWN_NEXT;
    redraw();
  });
}
