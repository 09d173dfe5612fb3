// Shows what the address says.
"use strict";

const list = new EpisodeList(find("#episodes"));
const splitButtons = [...document.querySelectorAll("nav button")];
let drawing = Promise.resolve();
let shownSplit = null;
let shownAddress = null;

function showSplit(number) {
  shownSplit = number;
  splitButtons.forEach((button, at) => button.setAttribute("aria-pressed", at === number));
  for (const part of document.querySelectorAll("[data-split]")) part.hidden = Number(part.dataset.split) !== number;
  document.body.setAttribute("aria-busy", true);
  const turn = (drawing = drawing
    .then(() => DATA.charts[number] && showCharts(DATA.charts[number], (filter) => list.focus(filter)))
    .then(() => DATA.search && showPlot(find("#frontier"), searchPlot, DATA.search, (filter) => list.focus(filter)))
    .catch(reportError)
    .then(() => turn === drawing && document.body.setAttribute("aria-busy", false)));
}

function followAddress() {
  if (location.hash === shownAddress) return;
  shownAddress = location.hash;
  const state = readAddress();
  const split = Math.max(0, DATA.splits.indexOf(state.split));
  if (split !== shownSplit) showSplit(split);
  list.show(state, DATA.splits[split] === DATA.overall ? null : DATA.splits[split]);
  for (const link of document.querySelectorAll("a[data-episode]")) link.href = addressWith(link.dataset);
  showEpisodes(state.episode, state.beside);
}

splitButtons.forEach((button, number) => (button.onclick = () => changeAddress({ split: number ? DATA.splits[number] : "", page: "" })));
addEventListener("hashchange", followAddress);
// Coming back from another page, the browser may put old values in the controls.
addEventListener("pageshow", () => {
  shownAddress = null;
  followAddress();
});

if (!location.hash && !DATA.splits.length && EPISODES.length === 1) changeAddress({ episode: EPISODES[0].id });
else followAddress();
