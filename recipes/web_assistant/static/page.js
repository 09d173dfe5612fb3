// Text from users, models and webhooks enters the page only through textContent and append, never as HTML.
const $ = (id) => document.getElementById(id);
const shownIds = new Set();
let user, events, unsent;
let isRefreshing = false;
let isStale = false;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

async function api(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, body && post).catch(() => null);
  if (!response) throw new Error("The server can't be reached. Try again in a moment.");
  const data = await response.json().catch(() => null);
  if (!response.ok) throw new Error(data?.detail ?? `The server answered ${response.status}.`);
  return data;
}

function report(error) {
  $("problem").textContent = error.message;
}

function act(path, body) {
  $("problem").textContent = "";
  return api(path, body).finally(refresh);
}

function button(label, path, body, className = "") {
  return Object.assign(element("button", className, label), { onclick: () => act(path, body).catch(report) });
}

const toolName = (tool) => tool.replace("__", ": ").replaceAll("_", " ");

function showMessage({ id, time, text, sender, status = "done", answers, writes = [] }) {
  if (shownIds.has(id)) return; // the history and the stream may overlap
  shownIds.add(id);
  const notes = [new Date(time * 1000).toLocaleString([], { dateStyle: "short", timeStyle: "short" })];
  if (!["done", "question"].includes(status)) notes.push(status.replace("_", " "));
  notes.push(...writes.map((write) => `${toolName(write.tool)} (${write.status})`));
  const kind = answers?.length === 0 ? "unprompted" : "";
  $("messages").append(element("p", `message ${sender} ${kind}`, text, element("small", "", notes.join(" · "))));
}

function approvalCard({ id, tool, args, order }) {
  const fields = Object.entries(args).flatMap(([name, value]) => [
    element("dt", "", name),
    element("dd", "", typeof value === "string" ? value : JSON.stringify(value)),
  ]);
  return element(
    "section",
    "approval",
    element("b", "", `Allow this? ${toolName(tool)}`),
    element("small", "", order ? `For every firing of this order: ${order}` : ""),
    element("dl", "", ...fields),
    button("Approve", "answer", { id, approve: true }, "primary"),
    button("Deny", "answer", { id, approve: false }),
  );
}

function orderRow({ id, about, when, next }) {
  const label = element("span", "", about ?? id, element("small", "", next ? `Next: ${next}` : when));
  return element("li", "", label, button("Cancel", "cancel-order", { id }));
}

function preferenceRow([name, value]) {
  return element("li", "", element("span", "", `${name}: ${value}`), button("Forget", "forget", { name }));
}

function fill(list, items, toNode) {
  const key = JSON.stringify(items);
  if (list.key !== key) list.replaceChildren(...items.map(toNode)); // an unchanged list keeps its focus
  list.key = key;
}

function showPanel(panel) {
  if (panel.user !== user) return location.reload(); // another tab has signed in as someone else
  const { cost, input_tokens, output_tokens } = panel.usage;
  const dollars = cost === null ? "No known price" : `$${cost.toFixed(4)}`;
  $("cost").textContent = `${dollars} for ${(input_tokens + output_tokens).toLocaleString()} tokens`;
  $("stop").hidden = !panel.working;
  fill($("approvals"), panel.approvals, approvalCard);
  fill($("orders"), panel.orders, orderRow);
  fill($("preferences"), Object.entries(panel.preferences), preferenceRow);
}

// One request at a time, so that an old answer never replaces a newer one.
async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isStale) {
    isStale = false;
    await api("panel").then(showPanel, report);
  }
  isRefreshing = false;
}

function handle(event) {
  if (event.type === "text") return $("draft").append(event.text);
  if (event.type === "skipped") return start(); // away for so long that events were dropped
  if (event.type === "problem") return report(new Error(event.text));
  if (event.type === "message") showMessage(event);
  if (event.type === "discard" || event.sender === "assistant") $("draft").replaceChildren();
  refresh();
}

function follow(cursor) {
  events = new EventSource(`api/events?after=${cursor}`);
  events.onmessage = ({ data, lastEventId }) => {
    cursor = lastEventId;
    handle(JSON.parse(data));
  };
  events.onopen = () => {
    $("connection").textContent = $("problem").textContent = "";
    refresh();
  };
  events.onerror = () => {
    $("connection").textContent = "Reconnecting…";
    // The browser reconnects by itself, except after an error status such as a proxy's 502.
    if (events.readyState === EventSource.CLOSED) setTimeout(follow, 3000, cursor);
  };
}

async function start() {
  events?.close();
  const opened = await api("open", { timezone: Intl.DateTimeFormat().resolvedOptions().timeZone });
  $("user").textContent = user = opened.user;
  $("stand-in").hidden = Boolean(opened.model);
  $("model").textContent = opened.model ?? "The stand-in is free, and its tokens are estimates.";
  $("webhook").textContent = `curl ${opened.webhook} --json '{"text": "The build failed."}'`;
  $("send").disabled = false;
  opened.history.forEach(showMessage);
  follow(opened.cursor);
}

$("composer").onsubmit = async (event) => {
  event.preventDefault();
  const text = $("text").value;
  if (unsent?.text !== text) unsent = { id: crypto.randomUUID(), text }; // a second try keeps its id
  const message = unsent;
  $("text").value = "";
  try {
    await act("send", message);
    if (unsent === message) unsent = null;
    $("scroller").scrollTop = 0;
  } catch (error) {
    $("text").value ||= text;
    report(error);
  }
};
$("stop").onclick = () => act("stop", {}).catch(report);
$("toggle").onclick = () => ($("toggle").ariaExpanded = document.body.classList.toggle("details"));
window.onfocus = () => user && refresh();
start().catch(report);
