// Says how the job is, in the places that are always in sight: the bar, the tab's title and the state.

import { byId, el, fill, message } from "./dom.js";
import { moment, sentence, span, whole } from "./words.js";

const plain = (text) => text.replaceAll("`", "");

// `trouble` has a `summary` and a `cause` while the page gets no answers. `live` is then the last one, if any.
export function drawHeader(live, problems, trouble) {
  const summaries = trouble ? [trouble.summary] : problems.map(({ summary }) => plain(summary));
  document.title = [summaries.length && `⚠ ${summaries.join(", ")}`, live?.title, "joinflow"].filter(Boolean).join(" · ");
  fill(byId("title"), live?.title);

  const links = problems.map(({ id, summary }) => el("a", { href: `#${id}`, "data-go": id }, message(summary)));
  const since = live && ` The page is as of ${moment(live.now, live.now)}.`;
  byId("alarm").hidden = !summaries.length;
  byId("alarm").className = trouble ? "lost" : "";
  fill(byId("alarms"), trouble ? el("span", el("b", `${trouble.summary}: `), message(`${trouble.cause}.`), since) : links);

  const doing = live && (live.is_watch ? `Watching · commit ${whole(live.status.commit)}` : "Running");
  const stall = problems.find(({ id }) => id === "absent" || id === "down");
  byId("state").className = `pill ${trouble || stall ? "bad" : problems.length ? "warn" : "good"}`;
  fill(byId("state"), trouble?.summary ?? (stall ? plain(stall.summary) : `${doing} · up ${span(live.seconds).replace(/ \d+s$/, "")}`));

  // A screen reader is told only of a change in what is wrong.
  fill(byId("spoken"), summaries.length ? sentence(summaries.join(", ")) : "No problems.");
}
