// Draws the topology. The browser places the nodes, and the edges are drawn between them.
//
// The graph runs across if it fits, else down, and else as one column. All edges of one output carry the same
// rows, so they share one label beside their node, where no other label can be.

import { edgeRows, nodeCounts } from "./counts.js";
import { breakable, el, fill, svg, tag } from "./dom.js";
import { arrange, lanes } from "./layout.js";
import { rate, several, short } from "./words.js";

// A layer needs this much room across, and a node and a gap this much in a layer that runs down.
const [LAYER_WIDTH, NODE_WIDTH, GAP_WIDTH] = [220, 164, 28];
const LANE_WIDTH = 11;
const LABEL_HEIGHT = 20;
const BLOCKED = 0.05;
const LONGEST_DETAIL = 90;

const toneOf = ({ rows_per_second: flow, blocked }) => (blocked >= BLOCKED ? "blocked" : flow > 0 ? "flowing" : "idle");
const labelOf = (live, index) => (live.rates[index].rows_per_second > 0 ? `${rate(live.rates[index].rows_per_second)}/s` : short(edgeRows(live, live.activity.edges[index])));

function card(live, index, onPath) {
  const { nodes, edges } = live.activity;
  const { kind, name, detail } = nodes[index];
  const [[count, unit], ...flags] = nodeCounts(live, index);
  const isCut = kind !== "source" && kind !== "sink" && detail.length > LONGEST_DETAIL;
  const inputs = [...edges.entries()].filter(([, { to }]) => to === index);
  const input = ([number, { from, output }], nth) => [nth > 0 && ", ", breakable(nodes[from].name + (output === "main" ? "" : `.${output}`)), el("span.rows", ` (${labelOf(live, number)})`)];
  const blocked = Math.max(0, ...inputs.map(([number]) => live.rates[number].blocked));
  return el(
    `div.node.${kind}${onPath.has(`${kind}.${name}`) ? ".on-path" : ""}`,
    el("span.kind", kind),
    kind === "sink" && live.is_watch ? el("a.name", { href: "#results", "data-sink": name }, breakable(name)) : el("b.name", breakable(name)),
    detail && el("span.detail", { title: isCut ? detail : null }, breakable(isCut ? `${detail.slice(0, LONGEST_DETAIL)}…` : detail)),
    inputs.length > 0 && el(inputs.some(([, edge]) => edge.output !== "main") ? "span.inputs.named" : "span.inputs", "from ", inputs.map(input)),
    el(
      "span.counts",
      el("span", el("b", short(count)), ` ${unit} `),
      flags.map(([n, word, tone]) => tag(tone, `${short(n)} ${word}`)),
      blocked >= BLOCKED && tag("warn", `${Math.round(100 * blocked)}% full`),
    ),
  );
}

// `point` takes a distance along the arrow and one across it.
const arrow = (point, tip, across) => svg("polygon", { points: [point(tip, across), point(tip - 7, across - 4), point(tip - 7, across + 4)].join(" ") });

function edgeGroup(live, index, path, tip) {
  const edge = live.activity.edges[index];
  const title = svg("title", `${several(edgeRows(live, edge), "row")}; ${edge.route}`);
  return svg("g", { class: `edge ${toneOf(live.rates[index])}${edge.output === "main" ? "" : " aside"}` }, title, svg("path", { d: path }), tip);
}

// `box` gives a stop's start and length along the flow, and its middle and breadth across it.
function layeredEdges(live, routes, box, isDown) {
  const { edges } = live.activity;
  const point = (along, across) => (isDown ? [across, along] : [along, across]);
  const spread = (all, own, { middle, breadth }, most) => middle + (all.indexOf(own) - (all.length - 1) / 2) * Math.min(most, breadth / all.length);
  const heading = (from, output) => Math.min(...[...edges.keys()].filter((it) => edges[it].from === from && edges[it].output === output).map((it) => routes[it][1].rank));
  const labels = new Map();
  const drawn = edges.map(({ from, to, output }, index) => {
    const boxes = routes[index].map(box);
    const outputs = [...new Set(edges.filter((it) => it.from === from).map((it) => it.output))].sort((a, b) => heading(from, a) - heading(from, b));
    const inputs = [...edges.keys()].filter((it) => edges[it].to === to).sort((a, b) => routes[a].at(-2).rank - routes[b].at(-2).rank);
    const text = labelOf(live, index);
    const width = 12 + 6.8 * text.length;
    const [first, last] = [boxes[0], boxes.at(-1)];
    first.middle = spread(outputs, output, first, isDown ? 64 : LABEL_HEIGHT + 4);
    last.middle = spread(inputs, index, last, isDown ? 40 : 22);
    const [exit, reach] = [first.start + first.length, isDown ? LABEL_HEIGHT : width];
    const [x, y] = point(exit + 3 + reach / 2, first.middle);
    labels.set(`${from} ${output}`, svg(
      "g",
      { class: `label ${toneOf(live.rates[index])}` },
      svg("rect", { x: x - width / 2, y: y - LABEL_HEIGHT / 2, width, height: LABEL_HEIGHT, rx: LABEL_HEIGHT / 2 }),
      svg("text", { x, y, dy: "0.35em" }, text),
    ));
    // An edge bends only past the end of its layer, so it passes no node.
    const legs = boxes.slice(1).map((next, leg) => {
      const { middle, layerEnd } = boxes[leg];
      const [start, end] = [leg ? layerEnd : Math.max(layerEnd, exit + 3 + reach), next.layerStart - (next === last ? 6 : 0)];
      const half = (start + end) / 2;
      return `L${point(start, middle)}C${point(half, middle)} ${point(half, next.middle)} ${point(end, next.middle)}`;
    });
    return edgeGroup(live, index, `M${point(exit, first.middle)}${legs.join("")}L${point(last.start - 5, last.middle)}`, arrow(point, last.start, last.middle));
  });
  return [drawn, [...labels.values()]];
}

function columnEdges(live, laneOf, rectOf) {
  return live.activity.edges.map((edge, index) => {
    const [from, to] = [rectOf(edge.from), rectOf(edge.to)];
    const [x, top, bottom] = [from.x - 16 - LANE_WIDTH * laneOf(edge), from.y + from.height - 14, to.y + 14 + 12 * Math.min(edge.input, 2)];
    const path = `M${from.x},${top}H${x + 6}q-6,0 -6,6V${bottom - 6}q0,6 6,6H${to.x - 5}`;
    return edgeGroup(live, index, path, arrow((along, across) => [along, across], to.x, bottom));
  });
}

export function drawGraph(parent, live, onPath) {
  const { layers: all, routes } = arrange(live.activity);
  const isNode = ({ node }) => node !== undefined;
  const room = parent.clientWidth;
  const fitsDown = all.every((layer) => layer.reduce((width, stop) => width + (isNode(stop) ? NODE_WIDTH : GAP_WIDTH), 0) <= room);
  const shape = all.length * LAYER_WIDTH - 80 <= room ? "across" : fitsDown ? "down" : "column";
  const layers = shape === "column" ? [all.flat().filter(isNode)] : all;
  const rowOf = (node) => layers[0].findIndex((stop) => stop.node === node);
  const beside = shape === "column" && lanes(live.activity.edges, rowOf);
  parent.className = shape;
  parent.style.setProperty("--lanes", `${beside ? 8 + LANE_WIDTH * beside.count : 0}px`);
  const [board, canvas] = parent.children;
  fill(board, layers.map((layer) => el("div.layer", layer.map((stop) => (isNode(stop) ? card(live, stop.node, onPath) : el("div.gap"))))));

  const origin = parent.getBoundingClientRect();
  const rect = (element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return { x: x - origin.x, y: y - origin.y, width, height };
  };
  if (beside) return fill(canvas, columnEdges(live, beside.laneOf, (node) => rect(board.firstChild.children[rowOf(node)])));
  const turned = ({ x, y, width, height }) => (shape === "down" ? [y, height, x, width] : [x, width, y, height]);
  const box = (stop) => {
    const layer = board.children[stop.depth];
    const [start, length, side, breadth] = turned(rect(layer.children[layers[stop.depth].indexOf(stop)]));
    const [layerStart, layerLength] = turned(rect(layer));
    return { start, length, middle: side + breadth / 2, breadth, layerStart, layerEnd: layerStart + layerLength };
  };
  fill(canvas, layeredEdges(live, routes, box, shape === "down"));
}
