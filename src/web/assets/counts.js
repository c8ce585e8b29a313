// Reads counts out of the live status. In `watch` they are those of the last commit, so nodes and edges
// agree, also after a restart. A `run` has only what has passed its edges.

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const total = (nodes, count) => sum(Object.values(nodes).map(count));
export const waitingRows = (status) => total(status.joins, (join) => join.waiting + join.waiting_right);

// Lists what all sources have in the list of this name, each with its source.
export const ofSources = (status, list) =>
  Object.entries(status.sources).flatMap(([source, own]) => (own[list] ?? []).map((item) => ({ source, ...item })));

const statusOf = ({ status }, { kind, name }) => status[kind === "values" ? kind : `${kind}s`]?.[name];

export function edgeRows(live, { from, output, rows }) {
  const node = live.activity.nodes[from];
  const own = statusOf(live, node);
  if (!own) return rows;
  if (output !== "main") return own[output];
  return node.kind === "source" ? own.rows - own.rejected - own.filtered : (own.groups ?? own.emitted);
}

// Gives a node's main count with its unit, and then those that call for a look, with their tones.
export function nodeCounts(live, index) {
  const node = live.activity.nodes[index];
  const own = statusOf(live, node);
  if (!own) {
    const edge = live.activity.edges.find((it) => (node.kind === "sink" ? it.to : it.output === "main" && it.from) === index);
    return [[edge?.rows ?? 0, node.kind === "sink" ? "written" : "out"]];
  }
  const main = { source: [own.rows, "read"], aggregate: [own.groups, own.groups === 1 ? "group" : "groups"], sink: [own.rows, "written"] };
  const flags = [
    [own.waiting + own.waiting_right, "waiting", "warn"],
    [own.unmatched + own.unmatched_right, "unmatched", "plain"],
    [own.filtered, "filtered", "plain"],
    [own.withdrawn_rows, "taken back", "plain"],
    [own.overdue?.length, "overdue", "bad"],
    [own.held?.length, "held", "bad"],
    [own.rejected, "rejected", "bad"],
  ];
  return [main[node.kind] ?? [own.emitted, "out"], ...flags.filter(([count]) => count > 0)];
}
