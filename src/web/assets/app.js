// Asks for the status each second, and hands it to the parts of the page. A tab that is out of sight asks for
// nothing else, so that its title can still warn.

import { answer, nodesOnPath } from "./answer.js";
import { drawCharts } from "./chart.js";
import { deliveries } from "./deliveries.js";
import { byId, goTo, onClick, whileInSight } from "./dom.js";
import { drawGraph } from "./graph.js";
import { drawHeader } from "./header.js";
import { drawLoad } from "./load.js";
import { drawProblems, onMoreProblems, problemsOf } from "./problems.js";
import { rejects } from "./rejects.js";
import { results } from "./results.js";
import { ask } from "./server.js";
import { drawTiles } from "./tiles.js";
import { waiting } from "./waiting.js";

const PERIOD_MS = 1000;
// A process that is stopped keeps its connections open, so only the lack of an answer shows it.
const SILENCE_MS = 3000;
const GIVE_UP_MS = 30_000;
const SILENT = { summary: "Not answering", cause: "joinflow may be stopped or overloaded" };

let [live, trouble, isPaused] = [null, null, false];

const areChartsInSight = whileInSight(byId("charts"), updateCharts);

async function updateCharts() {
  const history = await ask("history").catch(() => null);
  if (history) drawCharts(history);
}

function draw() {
  const problems = live ? problemsOf(live) : [];
  if (live || trouble) drawHeader(live, problems, trouble);
  document.body.classList.toggle("stale", trouble !== null);
  if (!live || document.hidden) return;
  document.body.classList.toggle("batch", !live.is_watch);
  drawProblems(problems);
  for (const panel of [answer, deliveries, results, waiting, rejects]) panel.follow(live, isPaused || trouble !== null);
  if (isPaused) return;
  drawTiles(live);
  drawLoad(live);
  drawGraph(byId("graph"), live, nodesOnPath());
}

async function poll() {
  const watchdog = setTimeout(() => {
    trouble = SILENT;
    draw();
  }, SILENCE_MS);
  const patience = AbortSignal.timeout(GIVE_UP_MS);
  try {
    [live, trouble] = [await ask("live", {}, patience), null];
  } catch (error) {
    trouble = patience.aborted ? SILENT : { summary: "Not connected", cause: error.message };
  }
  clearTimeout(watchdog);
  setTimeout(poll, PERIOD_MS);
  draw();
  if (!trouble && !isPaused && !document.hidden && areChartsInSight()) updateCharts();
}

onClick("go", (id) => goTo(byId(id) ?? byId("deliveries")));
onClick("pause", () => {
  isPaused = !isPaused;
  byId("pause").textContent = isPaused ? "Resume" : "Pause";
  draw();
});
onMoreProblems(draw);
addEventListener("resize", () => live && drawGraph(byId("graph"), live, nodesOnPath()));
document.addEventListener("visibilitychange", draw);
poll();
