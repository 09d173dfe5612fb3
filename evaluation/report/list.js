// The episode list. It filters in memory and builds one page of lines at a time, so its length hardly matters.
"use strict";

const PAGE_SIZE = 25;
const CHOICES = ["team", "verdict", "cause", "blame"];

/** The scenarios that some teams pass more often than others. Undecided and error episodes take no side. */
function disputedScenarios() {
  const scenarios = new Map();
  for (const episode of EPISODES.filter(({ verdict }) => verdict === "pass" || verdict === "fail")) {
    const teams = scenarios.get(scenarioKey(episode)) ?? new Map();
    const [passed, runs] = teams.get(episode.team) ?? [0, 0];
    scenarios.set(scenarioKey(episode), teams.set(episode.team, [passed + (episode.verdict === "pass"), runs + 1]));
  }
  const rates = (teams) => new Set([...teams.values()].map(([passed, runs]) => passed / runs));
  return new Set([...scenarios].filter(([, teams]) => rates(teams).size > 1).map(([key]) => key));
}

class EpisodeList {
  constructor(section) {
    this.section = section;
    this.control = (name) => find(`[name=${name}]`, section);
    this.repeated = EPISODES.some(({ run }) => run > 1);
    section.classList.toggle("unjudged", !EPISODES.some(({ verdict }) => verdict));
    for (const name of CHOICES) {
      const values = [...new Set(EPISODES.map((episode) => episode[name]))].filter(Boolean).sort();
      const label = name === "blame" ? spellBlame : String;
      this.control(name).append(new Option(`Any ${name}`, ""), ...values.map((value) => new Option(label(value), value)));
      this.control(name).hidden = !values.length;
    }
    this.control("disagree").parentElement.hidden = DATA.teams.length < 2 || !DATA.splits.length;
    find(".filters", section).oninput = ({ target }) => {
      changeAddress({ [target.name]: target.type === "checkbox" && !target.checked ? "" : target.value, page: "" });
    };
    this.control("previous").onclick = () => changeAddress({ page: this.page > 1 ? this.page : "" });
    this.control("next").onclick = () => changeAddress({ page: this.page + 2 });
  }

  /** Show only the episodes behind a mark in a plot. */
  focus(filter) {
    changeAddress({ ...Object.fromEntries(FILTERS.map((name) => [name, filter[name] ?? ""])), page: "" });
    this.section.scrollIntoView();
  }

  setControls(state) {
    if (this.control("text").value !== (state.text ?? "")) this.control("text").value = state.text ?? "";
    this.control("disagree").checked = Boolean(state.disagree);
    for (const name of CHOICES) {
      const [select, value] = [this.control(name), state[name] ?? ""];
      // A value that no episode has still filters, so the control must show it.
      if (![...select.options].some((option) => option.value === value)) select.append(new Option(value, value));
      select.value = value;
      select.hidden &&= !value;
    }
  }

  matching(state, split) {
    const wanted = [...CHOICES.map((name) => [name, state[name]]), ["split", split]].filter(([, value]) => value);
    const words = (state.text ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    const text = (episode) => (episode.searched ??= [episode.scenario, episode.team, episode.reason, episode.began, ...episode.crashes].join(" ").toLowerCase());
    const found = EPISODES.filter(
      (episode) => wanted.every(([name, value]) => episode[name] === value) && words.every((word) => text(episode).includes(word)),
    );
    if (!state.disagree) return found;
    this.disputed ??= disputedScenarios();
    return found.filter((episode) => this.disputed.has(scenarioKey(episode))).sort((a, b) => scenarioKey(a).localeCompare(scenarioKey(b)));
  }

  line(episode) {
    const crashes = episode.crashes.length ? element("b", "fail", `${counted(episode.crashes.length, "fault")} `) : null;
    const link = element(
      "a",
      "",
      element("span", `verdict ${episode.verdict}`, episode.verdict),
      element("span", "", episode.scenario, element("span", "quiet", episode.began ? ` ${episode.began}` : this.repeated ? ` run ${episode.run}` : "")),
      element("span", "", swatch(episode.team), episode.team),
      element("span", "why", crashes, episode.reason),
      element("span", "spent", spellSpent(episode)),
    );
    link.href = addressWith({ episode: episode.id, beside: "" });
    return element("li", "", link);
  }

  show(state, split) {
    this.setControls(state);
    const found = this.matching(state, split);
    this.page = Math.max(0, Math.min(Math.ceil(found.length / PAGE_SIZE), parseInt(state.page) || 1) - 1);
    const [first, last] = [this.page * PAGE_SIZE, Math.min(found.length, (this.page + 1) * PAGE_SIZE)];
    const count = (number) => number.toLocaleString("en");
    // Opening an episode changes no line, and the one that was clicked must stay to take the focus back.
    const view = addressWith({ episode: "", beside: "" });
    if (view !== this.view) find("ol", this.section).replaceChildren(...found.slice(first, last).map((episode) => this.line(episode)));
    this.view = view;
    find("[role=status]", this.section).textContent = found.length ? `${count(first + 1)} to ${count(last)} of ${count(found.length)}` : "Nothing matches.";
    this.control("previous").disabled = this.page === 0;
    this.control("next").disabled = last === found.length;
  }
}
