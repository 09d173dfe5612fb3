// Arranges a trace's events as items on lanes. An item has a `kind` (its look), a `lane`, a `start` in seconds,
// an `end` if it is a span, a `title`, and `describe()` for the detail pane.
"use strict";

const MOST_LANES = 30; // beyond this, a role's agents share a lane, and so do the standing orders
const DRAWN_ELSEWHERE = ["action", "sent", "call_started", "call_ended", "wrote", "held", "approval_changed", "order", "fault"];

/** Spells a moment, given in seconds from the trace's start: as those seconds, or in a live conversation as a date. */
class Clock {
  constructor(startTime, timeZone) {
    this.startTime = startTime;
    this.isDated = timeZone != null;
    this.unit = this.isDated ? 1000 : 1;
    this.axis = this.isDated ? { type: "date", nticks: isNarrow() ? 3 : 8 } : { type: "linear", ticksuffix: " s" };
    // Swedish dates are written as ISO 8601's, which Plotly reads.
    const format = (zone) => new Intl.DateTimeFormat("sv-SE", { timeZone: zone, dateStyle: "short", timeStyle: "medium" });
    try {
      this.format = format(timeZone ?? "UTC");
    } catch {
      this.format = format("UTC");
    }
  }

  spell(seconds) {
    return this.isDated ? this.format.format((this.startTime + seconds) * 1000) : spellSeconds(seconds);
  }

  when({ start, end }) {
    return end == null ? `at ${this.spell(start)}` : `${this.spell(start)} to ${this.spell(end)}`;
  }

  /** Its place on the time axis. */
  place(seconds) {
    return this.isDated ? `${this.spell(seconds)}.${String(Math.floor((this.startTime + seconds) * 1000) % 1000).padStart(3, "0")}` : seconds;
  }
}

class Lanes {
  constructor(events, { start_time: startTime, timezone, explanations }) {
    this.since = (time) => time - startTime;
    this.explanations = explanations;
    this.verdict = events.find((event) => event.type === "verdict")?.verdict;
    this.clock = new Clock(startTime, this.verdict ? null : timezone);
    this.at = (time) => this.clock.spell(this.since(time));
    this.events = events.filter((event) => event.type !== "verdict");
    this.end = this.events.reduce((latest, event) => Math.max(latest, this.since(event.time)), 0);
    this.calls = new Map(this.ofType("call_started").map((call) => [call.id, call]));
    this.actions = new Map(this.ofType("action").map((action) => [action.id, action]));
    this.places = new Map(this.events.map((event, place) => [event, place]));
    this.items = [];
    this.lanes = new Map();
    this.sharesLanes = new Set([...this.calls.values()].map(({ agent }) => agent)).size > MOST_LANES;
    this.addCalls();
    this.addActions();
    this.addMessages();
    this.addStops();
    this.addOrders();
    this.addOthers();
    this.addExpectations();
    this.reach = this.items.reduce((latest, item) => Math.max(latest, item.end ?? item.start), 0);
    this.items.sort((a, b) => a.start - b.start || (a.place ?? 1e9) - (b.place ?? 1e9));
  }

  ofType(type) {
    return this.events.filter((event) => event.type === type);
  }

  /** Lanes stand by `group`, and within it in order of first use. */
  lane(group, key, name, start) {
    const id = `${group} ${key}`;
    if (!this.lanes.has(id)) this.lanes.set(id, { group, name, start });
    const lane = this.lanes.get(id);
    lane.start = Math.min(lane.start, start);
    return lane;
  }

  ordered() {
    return [...this.lanes.values()].sort((a, b) => a.group - b.group || a.start - b.start);
  }

  party(name, start) {
    if (name === "user") return this.lane(0, "", "User", start);
    if (name === "world") return this.lane(1, "", "World", start);
    const own = (this.sharesLanes ? name?.split("#")[0] : name) || "agent";
    return this.lane(2, own, own, start);
  }

  add(party, event, item) {
    const start = this.since(event.time);
    this.items.push({ lane: this.party(party, start), start, place: this.places.get(event), ...item });
    return this.items.at(-1);
  }

  /** A call stores only what it added to an earlier call's prompt. */
  promptOf(call) {
    const chain = new Set();
    for (let link = call; link && !chain.has(link); link = this.calls.get(link.base)) chain.add(link);
    const links = [...chain];
    return {
      messages: links.reduceRight((earlier, link) => {
        const prompt = [...earlier.slice(0, link.kept), ...(link.messages ?? [])];
        for (const [at, start, count] of link.reused ?? []) prompt.splice(at, 0, ...earlier.slice(start, start + count));
        return prompt;
      }, []),
      tools: links.find((link) => link.tools)?.tools ?? [],
    };
  }

  /** In words, the first deadline of the scenario that had been missed by this time. */
  closedBefore(time) {
    const missed = (this.verdict?.expectations ?? []).filter(({ status, closes, time: made }) => status === "failed" && closes < time && !(made <= closes));
    const [first] = missed.sort((a, b) => a.closes - b.closes);
    return first && `passed ${spellSeconds(time - first.closes)} before this call, for ${first.app}.${first.function}`;
  }

  addCalls() {
    const endings = new Map(this.ofType("call_ended").map((ending) => [ending.id, ending]));
    const running = new Map();
    for (const call of this.calls.values()) {
      const ending = endings.get(call.id) ?? { outcome: "cut" };
      const item = this.add(call.agent, call, {
        kind: ["fast", "deep", "fallback"].includes(call.tier) ? call.tier : "only",
        call: call.id,
        end: ending.time == null ? this.end : this.since(ending.time),
        faded: !["used", "overtaken"].includes(ending.outcome),
        title: `${call.tier && call.tier !== "only" ? `${call.tier} call` : "call"} to ${call.model}`,
        describe: () => describeCall(call, ending, this.promptOf(call), this.closedBefore(call.time)),
      });
      // Calls that race share their lane: the deep one above, the other below.
      const beside = (running.get(call.agent) ?? []).filter((other) => other.end > item.start + 1e-3);
      for (const racer of beside.length ? [...beside, item] : []) racer.half = racer.kind === "deep" ? -1 : 1;
      running.set(call.agent, [...beside, item]);
    }
  }

  addActions() {
    const noticed = this.ofType("sent").some(({ envelope }) => envelope.sender === "user");
    const unknown = this.unknownWrites();
    for (const action of this.ofType("action")) {
      if (action.source === "user" && noticed) continue; // its notice says the same
      const own = action.source === "agent";
      const kind = action.error ? "failed" : own ? (action.writes ? "write" : "read") : action.source === "noise" ? "noise" : "event";
      const party = own ? action.agent : action.source === "user" ? "user" : "world";
      const isUnknown = unknown.delete(action);
      const title = `${isUnknown ? "outcome unknown: " : ""}${action.app}.${action.function}`;
      this.add(party, action, { kind: isUnknown ? "unknown" : kind, title, describe: () => describeAction(action, isUnknown) });
    }
    for (const wrote of unknown) {
      const { agent, tool, args } = wrote.receipt;
      this.add(agent, wrote, { kind: "unknown", title: `outcome unknown: ${tool}`, describe: () => describeAction({ agent, args }, true) });
    }
  }

  /** For each write whose outcome is unknown: the world's record of it, or the ledger's if a crash left no other. */
  unknownWrites() {
    const [unknown, failed] = [new Set(), new Map()];
    for (const event of this.events) {
      if (event.type === "action" && event.error && event.writes) failed.set(`${event.agent} ${event.app}__${event.function}`, event);
      if (event.type !== "wrote" || event.receipt.status !== "unknown") continue;
      const key = `${event.receipt.agent} ${event.receipt.tool}`;
      unknown.add(failed.get(key)?.time >= event.receipt.time ? failed.get(key) : event);
      failed.delete(key);
    }
    return unknown;
  }

  addMessages() {
    const delegations = new Map();
    for (const sent of this.ofType("sent")) {
      const { time, envelope } = sent;
      const { sender, recipient, message } = envelope;
      const gist = message.text ?? message.goal ?? message.summary ?? message.reason ?? "";
      const describe = () => describeMessage(envelope, this.at);
      if (message.type === "delegate") {
        const from = this.party(sender, this.since(time));
        delegations.set(recipient, this.add(recipient, sent, { kind: "delegation", end: this.end, from, title: `delegated: ${gist}`, describe }));
        continue;
      }
      if (message.type === "report" && delegations.has(sender)) delegations.get(sender).end = this.since(time);
      const title = message.type === "notice" ? gist : `${message.type} to ${recipient}: ${gist}`;
      this.add(recipient === "user" ? "user" : sender, sent, { kind: sender === "world" ? "notice" : "message", title, describe });
    }
  }

  addStops() {
    for (const held of this.ofType("held")) {
      const describe = () => ({ facts: { Why: held.reason }, texts: [["Detail", held.detail], ["Arguments", held.args]] });
      this.add(held.agent, held, { kind: "held", title: `held as ${held.reason}: ${held.tool}`, describe });
    }
    for (const asked of this.ofType("approval_changed")) {
      const describe = () => ({ facts: { Request: asked.id }, texts: [["Arguments", asked.args]] });
      const verb = asked.change === "asked" ? "asks approval" : `${asked.change} by the host`;
      this.add(asked.agent, asked, { kind: "approval", title: `${verb}: ${asked.tool}`, describe });
    }
    for (const fault of this.ofType("fault")) {
      this.add(fault.agent, fault, { kind: "failed", isFault: true, title: `${fault.kind} fault: ${fault.detail}`, describe: () => ({ texts: [["Detail", fault.detail]] }) });
    }
  }

  addOrders() {
    const spans = new Map();
    const numbers = new Map([...new Set(this.ofType("order").map(({ id }) => id))].map((id, at) => [id, at + 1]));
    const programs = new Set(this.ofType("order").filter(({ source }) => source).map(({ id }) => id));
    for (const order of this.ofType("order")) {
      const start = this.since(order.time);
      const noun = programs.has(order.id) ? "program" : "standing order";
      const name = numbers.size > MOST_LANES ? `${noun}s` : `${noun} ${numbers.get(order.id)}`;
      const { type, time, id, owner, change, ...texts } = order;
      const item = {
        lane: this.lane(3, name, name, start), start, place: this.places.get(order),
        title: `${order.change}: ${order.detail || order.id}`,
        describe: () => ({ facts: { Order: id, Owner: owner, Change: change }, texts: headed(texts) }),
      };
      if (order.change === "set") {
        spans.set(order.id, { ...item, kind: "order", end: this.end });
        this.items.push(spans.get(order.id));
        continue;
      }
      if (["ended", "cancelled"].includes(order.change) && spans.has(order.id)) spans.get(order.id).end = start;
      this.items.push({ ...item, kind: { fired: "fired", failed: "failed", missed: "failed" }[order.change] ?? "changed" });
    }
  }

  /** An event of any other type is a mark on its agent's lane, with all its fields. */
  addOthers() {
    for (const event of this.events.filter(({ type }) => !DRAWN_ELSEWHERE.includes(type))) {
      const { type, time, ...fields } = event;
      const party = [event.agent, event.owner].find((name) => typeof name === "string") ?? "world";
      this.add(party, event, { kind: "other", title: String(type).replaceAll("_", " "), describe: () => ({ texts: headed(fields) }) });
    }
  }

  addExpectations() {
    for (const [index, expected] of (this.verdict?.expectations ?? []).entries()) {
      const { opens, closes, anchor, time, status, cause } = expected;
      const lane = this.lane(4, index, expected.function, index);
      const name = `${expected.app}.${expected.function}`;
      const describe = () => describeExpectation(expected, this.actions.get(expected.action), this.at, this.explanations[expected.id]);
      if (opens != null || closes != null) {
        const start = Math.max(0, this.since(opens ?? anchor ?? 0));
        const end = closes == null ? Math.max(start, this.end) : this.since(closes);
        this.items.push({ kind: "window", lane, start, end, title: `window for ${name}`, describe });
      }
      const start = time != null ? this.since(time) : closes != null ? this.since(closes) : this.end;
      const kind = status === "failed" ? (time == null ? "missing" : "wrong") : status;
      const overdue = kind === "wrong" && closes != null && time > closes ? this.since(closes) : null;
      this.items.push({ kind, lane, start, overdue, title: `${status === "failed" ? (cause ?? status) : status}: ${name}`, describe });
    }
  }
}
