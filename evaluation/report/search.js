// The search's frontier: each team's estimated pass rate against its cost.
"use strict";

function searchPlot({ chosen, standings }) {
  const priced = standings.filter(({ cost }) => cost != null);
  if (!priced.length) return "No team has a known price.";
  const frontier = priced.filter((each) => each.frontier).sort((a, b) => a.cost - b.cost);
  const longest = Math.max(...priced.map(({ scenarios }) => scenarios));
  const line = {
    x: frontier.map(({ cost }) => cost), y: frontier.map(({ estimate }) => estimate),
    mode: "lines", line: { color: "#98a1b0", dash: "dot", width: 1.5, shape: "hv" }, hoverinfo: "skip",
  };
  const marks = {
    x: priced.map(({ cost }) => cost), y: priced.map(({ estimate }) => estimate), mode: "markers",
    customdata: priced.map(({ team }) => ({ team })),
    hovertext: priced.map(({ team, passed, episodes, cost }) => plotText([team, `${passed} of ${episodes} passed, ${spellDollars(cost)} an episode`])),
    marker: {
      size: priced.map(({ team, scenarios }) => (team === chosen ? 18 : 6 + 7 * Math.sqrt(scenarios / longest))),
      symbol: priced.map(({ team }) => (team === chosen ? "star" : "circle")),
      color: priced.map(({ team, frontier }) => (team === chosen ? COLOURS.pass : frontier ? COLOURS.deep : "#b6bdc9")),
      opacity: 1, line: { color: "#fff", width: 1 },
    },
  };
  return [[line, marks], { xaxis: amountAxis("dollars", priced.map(({ cost }) => cost)), yaxis: passAxis(), height: 280 }];
}
