// Draws an episode's lanes.
"use strict";

// In drawing order. A `height` makes a span and a `symbol` a point; `rise` lifts a point off its lane's middle.
const KINDS = {
  delegation: { name: "delegation", colour: "#e8ebf1", height: 0.9 },
  window: { name: "window", colour: "#bfe3cf", height: 0.7 },
  order: { name: "standing order", colour: "#d9cdf2", height: 0.35 },
  only: { name: "thinking", colour: COLOURS.only, height: 0.56 },
  deep: { name: "deep", colour: COLOURS.deep, height: 0.56 },
  fast: { name: "fast", colour: COLOURS.fast, height: 0.56 },
  fallback: { name: "fallback", colour: COLOURS.fallback, height: 0.56 },
  noise: { name: "noise", colour: "#b6bdc9", symbol: "square", size: 6 },
  event: { name: "event", colour: "#0f7f9c", symbol: "square" },
  notice: { name: "notification", colour: "#0f7f9c", symbol: "triangle-down", size: 7, rise: 0.34 },
  message: { name: "message", colour: COLOURS.quiet, symbol: "triangle-down", rise: 0.3 },
  read: { name: "read", colour: "#98a1b0", symbol: "circle", size: 7 },
  write: { name: "write", colour: COLOURS.ink, symbol: "diamond" },
  changed: { name: "order changed", colour: "#b09be0", symbol: "square", size: 7 },
  fired: { name: "order fired", colour: COLOURS.error, symbol: "circle" },
  held: { name: "held", colour: COLOURS.undecided, symbol: "hexagon", size: 11 },
  approval: { name: "approval", colour: COLOURS.undecided, symbol: "hexagon-open", size: 11 },
  other: { name: "other", colour: "#98a1b0", symbol: "star", size: 8 },
  unknown: { name: "outcome unknown", colour: COLOURS.undecided, symbol: "diamond-open-dot", size: 11 },
  failed: { name: "failed", colour: COLOURS.fail, symbol: "x" },
  matched: { name: "matched", colour: COLOURS.pass, symbol: "diamond", size: 11 },
  undecided: { name: "undecided", colour: COLOURS.undecided, symbol: "diamond", size: 11 },
  wrong: { name: "rejected", colour: COLOURS.fail, symbol: "diamond", size: 11 },
  missing: { name: "never written", colour: COLOURS.fail, symbol: "diamond-open" },
  unreached: { name: "never reached", colour: "#98a1b0", symbol: "diamond-open" },
};

function traceOf(kind, items, rowOf, numberOf, sliver, clock) {
  const { name, colour, height, symbol, size = 9, rise = 0 } = KINDS[kind];
  const shared = {
    name, customdata: items.map(numberOf), hovertext: items.map((item) => plotText([shorten(item.title, 160), clock.when(item)], 44)),
    y: items.map((item) => rowOf(item.lane) - rise + (item.half ?? 0) * 0.16),
  };
  if (symbol) {
    const line = symbol.includes("open") ? { width: 1.5 } : { color: "#fff", width: 0.8 };
    return { ...shared, mode: "markers", x: items.map((item) => clock.place(item.start)), marker: { color: colour, symbol, size, line }, cliponaxis: false };
  }
  return {
    ...shared, type: "bar", orientation: "h", base: items.map((item) => clock.place(item.start)),
    x: items.map((item) => Math.max(item.end - item.start, sliver) * clock.unit), width: items.map((item) => (item.half ? 0.3 : height)),
    marker: { color: colour, opacity: items.map((item) => (item.faded ? 0.4 : 1)), line: { color: "#fff", width: 0.7 } },
  };
}

/** Each line is [x0, x1, y0, y1]. */
const dottedLines = (lines, color, clock) => ({
  mode: "lines", line: { color, width: 1, dash: "dot" }, hoverinfo: "skip", showlegend: false,
  x: lines.flatMap(([x0, x1]) => [clock.place(x0), clock.place(x1), null]), y: lines.flatMap(([, , y0, y1]) => [y0, y1, null]),
});

function drawTimeline(node, lanes, end, isCompact, onClick) {
  const { clock } = lanes;
  const ordered = lanes.ordered();
  const [rows, numbers] = [ordered, lanes.items].map((list) => new Map(list.map((member, index) => [member, index])));
  const traces = Object.keys(KINDS).flatMap((kind) => {
    const items = lanes.items.filter((item) => item.kind === kind);
    return items.length ? [traceOf(kind, items, (lane) => rows.get(lane), (item) => numbers.get(item), end / 400, clock)] : [];
  });
  const handOvers = lanes.items.filter(({ from }) => from).map(({ start, from, lane }) => [start, start, rows.get(from), rows.get(lane)]);
  const delays = lanes.items.filter(({ overdue }) => overdue != null).map(({ overdue, start, lane }) => [overdue, start, rows.get(lane), rows.get(lane)]);
  traces.push(dottedLines(handOvers, "#98a1b0", clock), dottedLines(delays, COLOURS.fail, clock));
  const rule = (row) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: row - 0.5, y1: row - 0.5, line: { color: COLOURS.line, width: 1 } });
  const shapes = ordered.flatMap((lane, row) => (row && lane.group > 1 && lane.group !== ordered[row - 1].group ? [rule(row)] : []));
  const names = ordered.map(({ name, group }) => shorten(group === 4 && !isCompact ? `expected: ${name}` : name, isCompact ? 17 : 40));
  return draw(node, traces, {
    barmode: "overlay", shapes, showlegend: true, dragmode: isNarrow() ? false : "zoom", hoverdistance: 8,
    height: (isCompact ? 60 + traces.length * (isNarrow() ? 11 : 6) : 90) + ordered.length * 28,
    xaxis: { ...clock.axis, side: "top", range: [-end * 0.015, end * 1.02].map((moment) => clock.place(moment)), fixedrange: false },
    yaxis: namedRows(names, 99),
  }, onClick);
}
