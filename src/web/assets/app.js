// Asks the server each second, while the page is in view, and shows what it says.

import { drawChart } from "./chart.js";
import { byId, el, fill, span, whole } from "./dom.js";
import { drawGraph } from "./graph.js";
import * as panels from "./panels.js";

const PERIOD_MS = 1000;
const PATIENCE_MS = 60_000;

let live = null;

async function ask(path) {
  // An address that holds a password cannot be fetched, and the browser remembers that anyway.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

function showState(tone, text) {
  byId("state").className = `pill ${tone}`;
  fill(byId("state"), text);
}

function showLive() {
  if (!live) return;
  const { title, history, status, is_watch: isWatch } = live;
  document.title = `${title} · joinflow`;
  document.body.classList.toggle("batch", !isWatch);
  fill(byId("title"), title);
  fill(byId("tiles"), panels.tiles(live));
  fill(byId("load"), panels.load(live.activity));
  fill(byId("held"), panels.held(status));
  byId("cluster").hidden = !status.cluster;
  fill(byId("processes"), status.cluster && panels.processes(status.cluster));
  drawGraph(byId("graph"), live);
  const pace = (name) =>
    history.slice(1).map((sample, before) => [sample.seconds, (sample[name] - history[before][name]) / (sample.seconds - history[before].seconds)]);
  drawChart(byId("throughput"), [{ name: "in", points: pace("rows_in") }, { name: "out", points: pace("rows_out") }], "Rows a second");
  drawChart(byId("backlog"), [{ name: "waits", points: history.map(({ seconds, waiting }) => [seconds, waiting]) }], "Waiting rows");
}

async function updateLive() {
  try {
    live = await ask("api/live");
    const doing = live.is_watch ? `Watching · commit ${whole(live.status.commit)}` : "Running";
    const absent = live.status.cluster?.waiting_for ?? [];
    const down = (live.status.outages ?? []).map(({ end, cause }) => `${end} (${cause})`);
    if (absent.length || down.length) showState("bad", `Waiting for ${[...absent, ...down].join(", ")}`);
    else showState("good", `${doing} · ${span(live.seconds)}`);
    byId("problem").hidden = true;
  } catch (error) {
    showState("bad", "Not connected");
    const cause = error instanceof TypeError ? "joinflow has ended, or cannot be reached." : error.message;
    fill(byId("problem"), `${cause} This is what it showed last.`);
    byId("problem").hidden = false;
  }
  showLive();
}

async function updateFindings() {
  if (!live?.is_watch || !byId("problem").hidden) return;
  try {
    const { pending, rejects } = await ask("api/findings");
    fill(byId("as-of"), pending.commit + 3 < live.status.commit && `as of commit ${whole(pending.commit)}`);
    fill(byId("waiting"), panels.waiting(pending, live.now));
    fill(byId("rejects"), panels.rejects(rejects));
  } catch (error) {
    if (!(error instanceof TypeError)) fill(byId("waiting"), el("p.empty", error.message));
  }
}

async function repeat(update) {
  if (!document.hidden) await update();
  setTimeout(repeat, PERIOD_MS, update);
}

// The key stands in the address, so that an answer can be linked to.
const wantedKey = () => new URLSearchParams(location.hash.slice(1)).get("key");

async function search() {
  const [key, card] = [wantedKey(), byId("answer")];
  card.hidden = key === null;
  if (key === null) return;
  byId("key").value = key;
  const close = Object.assign(el("a.close", "Close"), { href: "#" });
  const show = (...content) => key === wantedKey() && fill(card, el("h2", "Why ", el("code", key), close), content);
  show(el("p.empty", "Reading the state…"));
  scrollTo(0, 0);
  await ask(`api/why?${new URLSearchParams({ key })}`).then(panels.answer, (error) => el("p.empty", error.message)).then(show);
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = byId("key").value;
  if (key === wantedKey()) search();
  else location.hash = key && new URLSearchParams({ key });
});
addEventListener("hashchange", search);
addEventListener("resize", showLive);
search();
repeat(updateLive).then(() => repeat(updateFindings));
