import { showTraffic } from "./chart.js";
import { html, number, show } from "./dom.js";

const refreshMillis = 2000;

const row = (...cells) => html("tr", {}, ...cells);
const cell = (style, ...children) => html("td", { class: style }, ...children.flatMap((child) => [child, " "]));
const id = (text) => html("span", { class: "id", title: text }, text);
const tag = (style, text) => html("span", { class: `tag ${style}` }, text);
const faint = (text) => html("span", { class: "faint" }, text);
const note = (text) => row(html("td", { class: "faint", colspan: 6 }, text));

function ago(time, now) {
  const seconds = Math.max(0, (new Date(now) - new Date(time)) / 1000);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function quotaCells(quota) {
  if (!quota) return [cell("gauge"), cell("")];
  const share = Math.min(1, quota.used / quota.limit);
  const used = html("div", { class: share >= 1 ? "bad" : share >= 0.8 ? "warn" : "good" });
  used.style.width = `${100 * share}%`;
  return [
    cell("gauge", html("div", {
      class: "bar", role: "meter", "aria-label": "Quota used", "aria-valuenow": quota.used, "aria-valuemax": quota.limit,
    }, used)),
    cell("", `${number(quota.used)} of ${number(quota.limit)}`, faint(`${quota.policy}.${quota.name}`)),
  ];
}

function showTop({ keys, seconds }) {
  show("top-span", `on this replica, in the last ${seconds} s`);
  const rows = keys.map((key) => row(
    cell("", id(key.key), key.blocked && tag("bad", "blocked"), key.shadowed > 0 && tag("shadowed", `${number(key.shadowed)} in shadow`)),
    cell("faint", id(key.account)),
    cell("number", number(key.requests)),
    cell(key.refused ? "number warn" : "number faint", number(key.refused)),
    ...quotaCells(key.quota)));
  show("top", ...(rows.length ? rows : [note("No requests with a known key.")]));
}

function policyRows(policy) {
  const name = cell("", id(policy.name), policy.default && tag("good", "default"),
    policy.shadow && tag("shadowed", "shadow"), !policy.needs_key && tag("", "no key"));
  if (!policy.limits.length) return [row(name, html("td", { class: "faint", colspan: 4 }, "no limits"))];
  return policy.limits.map((limit, i) => row(
    i === 0 ? name : cell("continued"),
    cell("", id(limit.name), limit.shadow && tag("shadowed", "shadow")),
    cell("number", limit.limit === null ? "unlimited" : number(limit.limit), faint(`/ ${limit.window}`)),
    cell("", limit.per.join(", ")),
    cell("faint", limit.algorithm, limit.burst > 0 && `of ${number(limit.burst)}`)));
}

function showStatus({ replica, version, started, now, traffic, step_seconds, policies, nodes, files }) {
  document.title = `cupo on ${replica}`;
  show("replica", `${replica} · ${version} · up ${ago(started, now)}`);
  showTraffic(traffic, step_seconds);
  show("policies", ...policies.flatMap(policyRows));
  show("nodes", ...(nodes.length ? nodes.map((node) => row(
    cell("", id(node.name)),
    cell("number", faint(`for ${ago(node.since, now)}`), node.up ? tag("good", "up") : tag("bad", "down")),
  )) : [note("None: this replica counts alone.")]));
  show("files", ...files.map((file) => row(
    cell("", file.file),
    cell("number", faint(`loaded ${ago(file.loaded, now)} ago`), file.rejected ? tag("bad", "rejected") : tag("good", "in force")))));
}

const problemsOf = ({ nodes, files }) => [
  ...nodes.filter((node) => !node.up).map((node) => `memcached ${node.name} is down: ${node.error}`),
  ...files.filter((file) => file.rejected).map((file) => `The ${file.file} file is rejected, and its changes are not in force:\n${file.rejected}`),
];

function showHealth(style, text, problems) {
  document.getElementById("health").className = `tag ${style}`;
  show("health", text);
  show("problems", ...problems.map((problem) => html("li", {}, problem)));
}

async function get(path) {
  // location.origin leaves out a password in the address, which fetch() would refuse.
  const reply = await fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(10000) });
  const body = await reply.json();
  if (!reply.ok) throw new Error(body.error);
  return body;
}

async function refresh() {
  try {
    const [status, top] = await Promise.all([get("api/status"), get("api/top?n=10")]);
    showStatus(status);
    showTop(top);
    const problems = problemsOf(status);
    if (!status.ready) showHealth("warn", "not serving", problems);
    else if (problems.length) showHealth("warn", "needs attention", problems);
    else showHealth("good", "serving", problems);
    document.body.classList.remove("stale");
  } catch (error) {
    showHealth("bad", "no answer", [`This replica gave no status, so what is shown is old: ${error.message}`]);
    document.body.classList.add("stale");
  }
  setTimeout(refresh, refreshMillis);
}

refresh();
