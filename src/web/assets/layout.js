// Arranges the graph in layers with few crossings. This module touches no element.

import { sum } from "./counts.js";

const SWEEPS = 4;

// Gives the layers of stops, and each edge's stops. A stop is a node, or a gap that one output's edges pass.
export function arrange({ nodes, edges }) {
  const stops = nodes.map((_, node) => ({ node, depth: 0, before: [], after: [] }));
  for (const { from, to } of edges) stops[to].depth = Math.max(stops[to].depth, stops[from].depth + 1);
  // A node that has no input, or only one reader to feed, stands just before its first reader.
  for (const stop of stops.toReversed()) {
    const [inputs, readers] = [edges.filter(({ to }) => to === stop.node), edges.filter(({ from }) => from === stop.node)];
    if (readers.length && inputs.length <= readers.length) stop.depth = Math.min(...readers.map(({ to }) => stops[to].depth)) - 1;
  }
  const gaps = new Map();
  const routes = edges.map(({ from, to, output }) => {
    const route = [stops[from]];
    for (let depth = stops[from].depth + 1; depth < stops[to].depth; depth++) {
      const key = `${from} ${output} ${depth}`;
      if (!gaps.has(key)) gaps.set(key, { depth, before: [], after: [] });
      route.push(gaps.get(key));
    }
    route.push(stops[to]);
    route.slice(1).forEach((stop, index) => [stop.before.push(route[index]), route[index].after.push(stop)]);
    return route;
  });
  const layers = [];
  for (const stop of [...stops, ...gaps.values()]) (layers[stop.depth] ??= []).push(stop);
  order(layers);
  return { layers, routes };
}

// Moves each stop to the mean place of its neighbours, sweeping back and forth.
function order(layers) {
  const rank = (layer) => layer.forEach((stop, index) => (stop.rank = index - (layer.length - 1) / 2));
  const sweep = (inTurn, near, far) =>
    inTurn.forEach((layer) => {
      const pull = (stop) => {
        const neighbours = stop[near].length ? stop[near] : stop[far];
        return neighbours.length ? sum(neighbours.map((it) => it.rank)) / neighbours.length : stop.rank;
      };
      rank(layer.sort((a, b) => pull(a) - pull(b)));
    });
  layers.forEach(rank);
  for (let round = 0; round < SWEEPS; round++) {
    sweep(layers.toReversed(), "after", "before");
    sweep(layers, "before", "after");
  }
}

// For nodes in one column, gives each output a lane beside them, from its node down to its last reader.
export function lanes(edges, rowOf) {
  const spans = new Map();
  for (const { from, to, output } of edges) {
    const key = `${from} ${output}`;
    spans.set(key, [rowOf(from), Math.max(rowOf(to), spans.get(key)?.[1] ?? 0)]);
  }
  const [taken, laneOf] = [[], new Map()];
  for (const [key, [start, end]] of [...spans].sort(([, a], [, b]) => a[1] - a[0] - (b[1] - b[0]))) {
    const free = taken.findIndex((lane) => lane.every(([from, to]) => to <= start || from >= end));
    const lane = free < 0 ? taken.push([]) - 1 : free;
    taken[lane].push([start, end]);
    laneOf.set(key, lane);
  }
  return { count: taken.length, laneOf: ({ from, output }) => laneOf.get(`${from} ${output}`) };
}
