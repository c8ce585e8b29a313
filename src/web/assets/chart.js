// The line charts of the last minutes.

import { byId, fill, svg } from "./dom.js";
import { brief, span } from "./words.js";

const HEIGHT = 130;
const MARGIN = { left: 44, right: 8, top: 10, bottom: 22 };
const WINDOWS = [60, 80, 120, 180, 240, 360, 480, 600];

// The least round number that is at least `value`, and has a round half.
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return [2, 3, 4, 6, 8, 10].map((step) => step * unit).find((top) => top >= value && top % 2 === 0);
}

// Each of `series` has a class `name`, and `points` of [seconds, value].
function drawChart(parent, series, label) {
  const width = parent.clientWidth;
  const points = series.flatMap((line) => line.points);
  const end = Math.max(0, ...points.map(([seconds]) => seconds));
  const shown = WINDOWS.find((seconds) => seconds >= end) ?? WINDOWS.at(-1);
  const top = ceiling(Math.max(0, ...points.map(([, value]) => value)));
  const [right, floor] = [width - MARGIN.right, HEIGHT - MARGIN.bottom];
  const x = (seconds) => (right - ((end - seconds) / shown) * (right - MARGIN.left)).toFixed(1);
  const y = (value) => (floor - (value / top) * (floor - MARGIN.top)).toFixed(1);

  const levels = [0, top / 2, top].map((value) => [
    svg("line", { class: "rule", x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
    svg("text", { x: MARGIN.left - 8, y: y(value), dy: "0.32em", "text-anchor": "end" }, brief(value)),
  ]);
  const times = [[shown, "start"], [shown / 2, "middle"], [0, "end"]].map(([ago, anchor]) =>
    svg("text", { x: x(end - ago), y: HEIGHT - 4, "text-anchor": anchor }, ago ? `${span(ago).replace(" 0s", "")} ago` : "now"),
  );
  const lines = series.map(({ name, points: all }) => {
    const points = all.filter(([seconds]) => seconds >= end - shown);
    if (!points.length) return null;
    const path = `M${points.map(([seconds, value]) => `${x(seconds)},${y(value)}`).join("L")}`;
    const [lastTime, lastValue] = points.at(-1);
    return svg(
      "g",
      { class: name },
      svg("path", { class: "area", d: `${path}V${floor}H${x(points[0][0])}Z` }),
      svg("path", { class: "line", d: path }),
      svg("circle", { cx: x(lastTime), cy: y(lastValue), r: 3 }),
    );
  });
  fill(parent, svg("svg", { width, height: HEIGHT, role: "img", "aria-label": label }, levels, times, lines));
}

export function drawCharts(history) {
  const pace = (name) =>
    history.slice(1).map((sample, before) => [sample.seconds, (sample[name] - history[before][name]) / (sample.seconds - history[before].seconds)]);
  drawChart(byId("throughput"), [{ name: "in", points: pace("rows_in") }, { name: "out", points: pace("rows_out") }], "Rows read and written a second");
  drawChart(byId("backlog"), [{ name: "waits", points: history.map(({ seconds, waiting }) => [seconds, waiting]) }], "Waiting rows");
}
