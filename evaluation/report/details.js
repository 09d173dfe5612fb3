// What the detail pane says about each kind of item: `facts` by name, and `texts` as [heading, value, closed].
"use strict";

const MOST_CHARACTERS = 200_000;

const spellToolCalls = (calls = []) => calls.map(({ name, args, unparsed }) => `${name}(${unparsed ?? JSON.stringify(args ?? {}, null, 1)})`);
const headed = (fields) => Object.entries(fields).map(([name, value]) => [name[0].toUpperCase() + name.slice(1).replaceAll("_", " "), value]);
const spellTurn = (turn) => [turn.content, ...spellToolCalls(turn.tool_calls)].filter(Boolean).join("\n\n");

function describeCall(call, ending, { messages, tools }, missedDeadline) {
  const usage = ending.reply?.usage;
  const outcomes = { used: "acted on", overtaken: "overtaken by later replies", handed_up: "handed up to the deep model", cut: "closed early" };
  const lastReply = messages.findLastIndex((message) => message.role === "assistant");
  return {
    facts: {
      Call: call.id,
      Step: call.kind,
      "Why this model": call.reason,
      Outcome: outcomes[ending.outcome] ?? ending.outcome,
      Allowance: call.deadline == null ? null : `${spellSeconds(call.deadline - call.time)}, which the team gave itself for this step. It is not the scenario's deadline.`,
      "Scenario's deadline": missedDeadline,
      Usage: usage && `${counted(usage.input_tokens ?? 0, "token")} in, ${usage.output_tokens ?? 0} out, ${spellDollars(usage.cost)}`,
    },
    texts: [
      ["Error", ending.error],
      ["Reply", ending.reply && spellTurn(ending.reply)],
      // What is new since the agent's last reply stands open.
      ...messages.map((message, at) => [`Prompt ${at + 1}: ${message.role}`, spellTurn(message), at <= lastReply || message.role === "system"]),
      [`${counted(tools.length, "tool")} offered`, tools.map(({ name, description }) => `${name}: ${description}`).join("\n\n"), true],
    ],
  };
}

function describeAction(action, isUnknown) {
  const source = { env: "the scenario", noise: "noise", user: "the user" }[action.source] ?? action.agent;
  return { facts: { By: source, Outcome: isUnknown ? "unknown: it may have taken effect" : null }, texts: [[isUnknown ? "What is known" : "Error", action.error], ["Arguments", action.args], ["Result", action.result]] };
}

function describeMessage({ sender, recipient, deadline, message }, spellTime) {
  const { type, time, status, app, event, ...parts } = message;
  const due = message.deadline ?? deadline;
  delete parts.deadline;
  return {
    facts: { From: app ?? sender, To: recipient, Status: status, Due: due == null ? null : `at ${spellTime(due)}` },
    texts: headed(parts),
  };
}

function describeExpectation(expected, action, spellTime, explanation) {
  const at = (word, time) => (time == null ? null : `${word} ${spellTime(time)}`);
  const window = [at("from", expected.opens), at("until", expected.closes)].filter(Boolean).join(" ");
  return {
    facts: { Status: expected.status, Window: window || "none", "Clock started": window && at("at", expected.anchor), Written: at("at", expected.time) ?? "never" },
    texts: [["The verifier's reason", expected.reason], ["Why", explanation], ["Expected arguments", expected.args], ["Actual arguments", action?.args]],
  };
}

function renderDetail(item, clock) {
  const { facts = {}, texts = [] } = item.describe();
  const pairs = Object.entries({ Lane: item.lane.name, When: clock.when(item), ...facts }).filter(([, value]) => !isEmpty(value));
  const blocks = texts.filter(([, value]) => !isEmpty(value)).map(([heading, value, closed]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    const rest = text.length > MOST_CHARACTERS ? `\n… ${counted(text.length - MOST_CHARACTERS, "more character")} in the trace file` : "";
    const block = element("details", "", element("summary", "", heading), element("pre", "", text.slice(0, MOST_CHARACTERS), rest));
    block.open = !closed;
    return block;
  });
  const list = element("dl", "", ...pairs.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", String(value))]));
  return [element("h3", "", shorten(item.title, 120)), list, ...blocks];
}
