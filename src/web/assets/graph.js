// The topology, in layers. The browser places the nodes, and the edges are drawn between them.

import { brief, el, fill, rate, several, sum, svg, titled } from "./dom.js";

// With less room than this for each layer, the graph runs downwards.
const LAYER_WIDTH = 225;
const BLOCKED = 0.05;

// Gives the layers of stops, and each edge's stops. A stop is a node, or a gap that an edge passes.
function arrange({ nodes, edges }) {
  const stops = nodes.map((_, node) => ({ node, depth: 0, before: [] }));
  for (const { from, to } of edges) stops[to].depth = Math.max(stops[to].depth, stops[from].depth + 1);
  for (const stop of stops.filter(({ depth }) => depth === 0)) {
    const readers = edges.filter(({ from }) => from === stop.node);
    if (readers.length) stop.depth = Math.min(...readers.map(({ to }) => stops[to].depth)) - 1;
  }
  const routes = edges.map(({ from, to, input }) => {
    const route = [stops[from]];
    stops[from].input ??= input;
    for (let depth = stops[from].depth + 1; depth < stops[to].depth; depth++) {
      route.push(stops[stops.push({ depth, before: [route.at(-1)] }) - 1]);
    }
    stops[to].before.push(route.at(-1));
    return [...route, stops[to]];
  });
  const layers = [];
  for (const stop of stops) (layers[stop.depth] ??= []).push(stop);
  for (const layer of layers) {
    const pull = ({ before, input }) => (before.length ? sum(before.map(({ rank }) => rank)) / before.length : (input ?? 1) * 2 - 0.5);
    layer.sort((a, b) => pull(a) - pull(b)).forEach((stop, index) => (stop.rank = (index + 0.5) / layer.length));
  }
  return { layers, routes };
}

// A node's main count, and those that call for a look. A `run` has only what has passed its edges.
function counts({ activity, status }, index) {
  const { kind, name } = activity.nodes[index];
  const own = status[kind === "values" ? kind : `${kind}s`]?.[name];
  if (!own) {
    const edge = activity.edges.find((it) => (kind === "sink" ? it.to : !it.is_unmatched && it.from) === index);
    return [[edge?.rows ?? 0, kind === "sink" ? "written" : "out"]];
  }
  const main = { source: [own.rows, "read"], aggregate: [own.groups, "groups"], sink: [own.rows, "written"] };
  const flags = [
    [own.waiting + own.waiting_right, "waiting", "warn"],
    [own.unmatched + own.unmatched_right, "unmatched", "plain"],
    [own.held?.length, "held", "bad"],
    [own.rejected, "rejected", "bad"],
  ];
  return [main[kind] ?? [own.emitted, "out"], ...flags.filter(([count]) => count > 0)];
}

function card(live, index) {
  const { kind, name, detail, combiner_rows: combiners } = live.activity.nodes[index];
  const [[count, unit], ...flags] = counts(live, index);
  return el(
    `div.node.${kind}`,
    el("span.kind", combiners.length ? `${kind} · ${several(combiners.length, "combiner")}` : kind),
    titled(el("strong", name), name),
    titled(el("span.detail", detail || "all columns"), detail),
    el("span.counts", el("span", el("b", brief(count)), ` ${unit}`), flags.map(([n, word, tone]) => el(`span.tag.${tone}`, `${brief(n)} ${word}`))),
  );
}

// `boxes` are the stops' [along, across, length], in the direction of the flow.
function drawEdge(edge, { rows_per_second: flow, blocked }, boxes, point) {
  let [path, middle] = ["", null];
  boxes.slice(1).forEach(([end, to], index) => {
    const [start, from, length] = boxes[index];
    const half = (start + length + end) / 2;
    path += `${index ? "L" : "M"}${point(start + length, from)}C${point(half, from)} ${point(half, to)} ${point(end - 5, to)}`;
    middle = point(half, (from + to) / 2);
  });
  const [tip, across] = boxes.at(-1);
  const tone = blocked >= BLOCKED ? "blocked" : flow > 0 ? "flowing" : "idle";
  const words = [flow > 0 ? `${rate(flow)}/s` : brief(edge.rows)];
  if (tone === "blocked") words.push(`${Math.round(100 * blocked)}% full`);
  const [width, height] = [14 + 6.4 * Math.max(...words.map((word) => word.length)), 6 + 14 * words.length];
  return svg(
    "g",
    { class: `edge ${tone}${edge.is_unmatched ? " unmatched" : ""}` },
    svg("title", {}, `${several(edge.rows, "row")} since the start; ${edge.is_unmatched ? "unmatched; " : ""}${edge.route}`),
    svg("path", { d: path, "stroke-width": 1.5 + Math.log10(1 + flow) / 4 }),
    svg("polygon", { points: [point(tip, across), point(tip - 8, across - 4.5), point(tip - 8, across + 4.5)].join(" ") }),
    svg("rect", { x: middle[0] - width / 2, y: middle[1] - height / 2, width, height, rx: 10 }),
    words.map((word, line) => svg("text", { x: middle[0], y: middle[1] - height / 2 + 14 + 14 * line }, word)),
  );
}

export function drawGraph(parent, live) {
  const { layers, routes } = arrange(live.activity);
  const isDown = parent.parentElement.clientWidth < layers.length * LAYER_WIDTH;
  parent.className = isDown ? "down" : "across";
  if (!parent.firstChild) parent.append(el("div.layers"), svg("svg", { class: "edges" }));
  const [board, canvas] = parent.children;
  const show = ({ node }) => (node === undefined ? el("div.gap") : card(live, node));
  fill(board, layers.map((layer) => el("div.layer", layer.map(show))));

  const origin = parent.getBoundingClientRect();
  const box = (stop) => {
    const element = board.children[stop.depth].children[layers[stop.depth].indexOf(stop)];
    const { x, y, width, height } = element.getBoundingClientRect();
    return isDown ? [y - origin.y, x - origin.x + width / 2, height] : [x - origin.x, y - origin.y + height / 2, width];
  };
  const point = (along, across) => (isDown ? [across, along] : [along, across]);
  const { edges } = live.activity;
  const drawn = edges.map((edge, index) => {
    const boxes = routes[index].map(box);
    // The edges into one node end side by side, in the order in which they come.
    const comesFrom = (other) => routes[edges.indexOf(other)].at(-2).rank;
    const siblings = edges.filter(({ to }) => to === edge.to).sort((a, b) => comesFrom(a) - comesFrom(b));
    boxes.at(-1)[1] += ((siblings.indexOf(edge) + 0.5) / siblings.length - 0.5) * 56;
    return drawEdge(edge, live.rates[index], boxes, point);
  });
  fill(canvas, drawn);
}
