// Did today's files come? Shows each source's last file, and the list of all files with their fates.

import { ofSources } from "./counts.js";
import { breakable, el, empty, place, table, tag } from "./dom.js";
import { Panel } from "./panel.js";
import { ago, moment, whole } from "./words.js";

const HELD_SHOWN = 3;
const TONES = { read: "good", archived: "good", deleted: "good", withdrawn: "warn" };
const WORDS = { archived: "read, archived", deleted: "read, deleted" };

function sources({ status, missing, now }) {
  const item = ([name, { last_seen: last, files, overdue = [] }]) => {
    const flag = missing.some(({ source }) => source === name) ? "missing" : overdue.length && "overdue";
    const when = last ? ago(last, now) : !files && "no file yet";
    return el(`li.${flag ? "bad" : files ? "good" : "plain"}`, el("b", breakable(name)), " ", el("span.dim", when), flag ? [" ", tag("bad", flag)] : null);
  };
  return el("ul.sources", { "aria-label": "The last file of each source" }, Object.entries(status.sources).map(item));
}

function row(file, now) {
  const state = file.is_skipped && file.state === "read" ? "ignored" : file.state;
  const rejects = file.rejected ? `${whole(file.rejected)} rejected` : "has rejects";
  return [
    file.read_at ? el("time", { datetime: file.read_at }, moment(file.read_at, now)) : el("span.dim", `commit ${whole(file.commit)}`),
    [place({ file: file.file }), file.other_names.map((name) => el("p.note", "also seen as ", place({ file: name })))],
    whole(file.rows),
    el(
      "span.tags",
      el(`span.tag.${TONES[state] ?? "plain"}`, { title: file.archived_as }, WORDS[state] ?? state),
      file.versions > 1 && [" ", tag("plain", `version ${file.version} of ${file.versions}`)],
      file.has_rejects && [" ", el("a.tag.bad", { href: "#rejects", "data-rejects-of": file.file }, rejects)],
    ),
  ];
}

function draw({ files }, live, { text, answer }) {
  const isFound = ({ file, source }) => [file, source].some((name) => name.toLowerCase().includes(text.toLowerCase()));
  // A held file has no receipt. The list of problems has all of them, and a search finds any.
  const held = answer.from === 0 ? ofSources(live.status, "held").filter(isFound).slice(0, HELD_SHOWN) : [];
  const rows = [
    ...held.map((file) => [el("span.dim", "not yet"), place(file), "", el("a.tag.bad", { href: "#held", "data-go": "held" }, "held")]),
    ...files.map((file) => row(file, live.now)),
  ];
  const nothing = text ? ["No file that has come has ", el("code", text), " in its name."] : "No file has come yet.";
  return [sources(live), rows.length ? table("Files", [["Read", "time"], ["File", "file"], ["Rows", "number"], "Fate"], rows) : empty(nothing)];
}

export const deliveries = new Panel("deliveries", { topic: "deliveries", limit: 10, draw });
