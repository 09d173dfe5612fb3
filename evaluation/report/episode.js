// The episode dialog: one episode, or two of one scenario side by side. A trace is loaded when it is opened.
"use strict";

const ALL_EPISODES = DATA.episodes.rows.map((row) => Object.fromEntries(DATA.episodes.columns.map((name, at) => [name, row[at]])));
const EPISODES = ALL_EPISODES.filter(({ earlier }) => !earlier);
const dialog = find("#episode");
const loadedScripts = new Map();
let shownIds = "";

const scenarioKey = ({ split, scenario }) => `${split}\n${scenario}`;
const spellBlame = (kind) => kind.replaceAll("_", " ");
const spellSpent = ({ calls, seconds, cost }) => [counted(calls, "call"), spellSeconds(seconds), ...(cost ? [spellDollars(cost)] : [])].join(", ");

/** Each file in episodes/ calls this. */
function onbeatEpisode(file, preface, packed) {
  loadedScripts.set(document.currentScript, { preface, packed });
}

async function loadTrace(file) {
  const script = Object.assign(document.createElement("script"), { src: `episodes/${file}.js` });
  await new Promise((resolve) => document.head.append(Object.assign(script, { onload: resolve, onerror: resolve })));
  const { preface, packed } = loadedScripts.get(script) ?? {};
  loadedScripts.delete(script);
  script.remove();
  if (!preface) throw new Error("its file in episodes/ is missing or damaged; write the report again");
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
  const lines = text.split("\n").filter((line) => line.trim());
  const events = lines.flatMap((line) => {
    try {
      const event = JSON.parse(line);
      return event.type === "verdict" || Number.isFinite(event.time) ? [event] : [];
    } catch {
      return [];
    }
  });
  return { lanes: new Lanes(events, preface), blame: preface.blame, damaged: lines.length - events.length };
}

class EpisodeView {
  constructor(episode) {
    this.episode = episode;
    this.node = find("#episode-view").content.firstElementChild.cloneNode(true);
    this.part = (selector) => find(selector, this.node);
    const tags = [episode.earlier && "earlier results", episode.stand_in && "rehearsal", episode.model_written && "model-written, not Gaia2"];
    const facts = [episode.team, episode.split, episode.began, episode.verdict && `run ${episode.run}`, spellSpent(episode)];
    this.part(".eyebrow").append(
      ...(episode.verdict ? [element("span", `verdict ${episode.verdict}`, episode.verdict)] : []),
      ...facts.filter(Boolean).map((text) => element("span", "", text)),
      ...tags.filter(Boolean).map((text) => element("span", "tag", text)),
    );
    this.part(".reason").textContent = episode.verdict ? episode.reason : episode.crashes.join("\n");
    this.part(".reason").classList.toggle("fail", !episode.verdict);
    this.say(episode.file ? "Loading…" : episode.problem);
  }

  say(status) {
    this.part("[role=status]").textContent = status;
  }

  async attempt(work) {
    try {
      await work();
    } catch (error) {
      this.lanes = null;
      this.say(`The trace can't be shown: ${error.message}.`);
    }
  }

  async load() {
    if (this.episode.file) Object.assign(this, await loadTrace(this.episode.file));
  }

  /** The time axis runs to `end`, which two episodes share. */
  async show(end, isCompact) {
    const { lanes, damaged } = this;
    if (!lanes) return;
    if (lanes.verdict) {
      this.part(".reason").textContent = [lanes.verdict.reason, ...Object.values(lanes.explanations).map((text) => `• ${text}`), ...(lanes.verdict.notes ?? [])].filter(Boolean).join("\n");
    }
    if (this.blame) this.showBlame(this.blame);
    if (lanes.items.length) await this.showLanes(end, isCompact);
    this.say(damaged ? `${counted(damaged, "damaged line")} of the trace left out.` : lanes.items.length ? "" : "Nothing happened in this trace.");
  }

  showBlame({ kind, explanation, role, model, call }) {
    const box = this.part(".blame");
    box.append(element("p", "", element("b", "", `Blame: ${spellBlame(kind)}`), role ? ` by ${role} (${model}). ` : ". ", explanation));
    if (call) {
      const number = this.lanes.items.findIndex((item) => item.call === call);
      const button = Object.assign(element("button", "", `Show call ${call}`), { onclick: () => this.jumpTo(number, true) });
      const trace = this.episode.trace ? `DIR/${this.episode.trace}` : "TRACE";
      box.append(element("p", "", button, element("code", "", `onbeat fork ${trace} --at ${call} --model OTHER`)));
    }
    box.hidden = false;
  }

  async showLanes(end, isCompact) {
    const { items, clock } = this.lanes;
    const log = this.part(".log");
    log.classList.toggle("dated", clock.isDated);
    this.buttons = items.map((item, value) => {
      const parts = [element("span", "quiet", clock.spell(item.start)), element("span", "quiet", item.lane.name), element("span", "", shorten(item.title, 160))];
      return Object.assign(element("button", "", ...parts), { value });
    });
    for (const button of this.buttons) log.append(element("li", "", button));
    log.onclick = ({ target }) => target.closest("button") && this.select(Number(target.closest("button").value), isCompact);
    this.part(".loaded").hidden = false;
    const isProblem = ({ kind, isFault }) => kind === "wrong" || kind === "missing" || (clock.isDated && isFault);
    this.jumpTo(Math.max(0, items.findIndex(isProblem)), false);
    await drawTimeline(this.part(".plot"), this.lanes, end, isCompact, (number) => this.jumpTo(number, true));
  }

  select(number, reveal) {
    const detail = this.part(".detail");
    this.part("[aria-current=true]")?.removeAttribute("aria-current");
    this.buttons[number].setAttribute("aria-current", true);
    detail.replaceChildren(...renderDetail(this.lanes.items[number], this.lanes.clock));
    detail.scrollTop = 0;
    const top = detail.getBoundingClientRect().top;
    if (reveal && top > innerHeight - 160) dialog.scrollBy(0, top - innerHeight * 0.55);
    else if (reveal && top < 0) detail.scrollIntoView();
  }

  jumpTo(number, reveal) {
    const log = this.part(".log");
    this.select(number, reveal);
    log.scrollTop = this.buttons[number].parentElement.offsetTop - log.clientHeight / 3;
  }
}

function unknownEpisode(id) {
  const text = `This report has no episode “${shorten(id, 60)}”. The link may be from another study, or the episode was removed.`;
  return element("p", "reason", text);
}

function offerOthers(episode, besideId) {
  const others = ALL_EPISODES.filter((other) => episode && other !== episode && scenarioKey(other) === scenarioKey(episode));
  const label = ({ earlier, team, run, verdict }) => `${earlier ? "earlier: " : ""}${team}, run ${run}: ${verdict}`;
  const select = find("[name=beside]", dialog);
  select.replaceChildren(new Option("Side by side with…", ""), ...others.map((other) => new Option(label(other), other.id)));
  select.value = others.some(({ id }) => id === besideId) ? besideId : "";
  select.hidden = !others.length;
}

async function showEpisodes(id, besideId) {
  const ids = id ? [id, besideId].filter(Boolean) : [];
  if (ids.join() === shownIds) return;
  shownIds = ids.join();
  const sides = find(".sides", dialog);
  sides.querySelectorAll(".plot").forEach((plot) => Plotly.purge(plot));
  sides.replaceChildren();
  if (!id) return dialog.close();
  const episodes = ids.map((wanted) => ALL_EPISODES.find((episode) => episode.id === wanted));
  const views = episodes.map((episode) => episode && new EpisodeView(episode));
  find("h2", dialog).textContent = episodes[0]?.scenario ?? "Unknown episode";
  offerOthers(episodes[0], besideId);
  sides.append(...views.map((view, at) => view?.node ?? unknownEpisode(ids[at])));
  dialog.classList.toggle("pair", ids.length > 1);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  const known = views.filter(Boolean);
  await Promise.all(known.map((view) => view.attempt(() => view.load())));
  const end = Math.max(...known.map(({ lanes }) => lanes?.reach ?? 0)) || 1;
  for (const view of known) if (view.node.isConnected) await view.attempt(() => view.show(end, ids.length > 1 || isNarrow()));
}

find("[name=beside]", dialog).onchange = ({ target }) => changeAddress({ beside: target.value });
find("[name=close]", dialog).onclick = () => dialog.close();
dialog.onclose = () => dialog.open || !readAddress().episode || changeAddress({ episode: "", beside: "" });
