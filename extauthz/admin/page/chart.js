import { html, number, show, svg } from "./dom.js";

// From the bottom of the stack up.
const outcomes = {
  allowed: "Allowed",
  shadowed: "Shadow refusals",
  limited: "Limited (429)",
  denied: "Denied (other 4xx)",
  errors: "Errors (5xx)",
};
const height = 100;
const recentSteps = 5;

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

// ceiling is the least round number, with a round half, that is at least n.
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].map((m) => m * unit).find((top) => top >= n);
}

function column(counts, x, stepSeconds, top) {
  const parts = Object.keys(outcomes).filter((name) => counts[name] > 0);
  const label = parts.map((name) => `${outcomes[name]}: ${number(counts[name] / stepSeconds)}/s`).join("\n");
  let y = height;
  return svg("g", {}, svg("title", {}, label), ...parts.map((name) => {
    const size = (height * counts[name]) / stepSeconds / top;
    y -= size;
    return svg("rect", { class: name, x, y, width: 0.8, height: size });
  }));
}

export function showTraffic(traffic, stepSeconds) {
  const recent = traffic.slice(-recentSteps);
  show("rates", ...Object.entries(outcomes).map(([name, label]) => html("div", { class: name },
    html("dt", {}, label),
    html("dd", {}, number(sum(recent.map((counts) => counts[name])) / (recentSteps * stepSeconds))))));

  const top = ceiling(Math.max(...traffic.map((counts) => sum(Object.values(counts)))) / stepSeconds);
  show("scale", ...[top, top / 2, 0].map((rate) => html("span", {}, number(rate))));

  const minutes = (traffic.length * stepSeconds) / 60;
  show("times", ...Array.from({ length: minutes + 1 }, (_, i) => html("span", {}, i < minutes ? `${minutes - i} min ago` : "now")));

  document.getElementById("plot").setAttribute("viewBox", `0 0 ${traffic.length} ${height}`);
  show("plot",
    ...[0, height / 2, height].map((y) => svg("line", { x1: 0, x2: traffic.length, y1: y, y2: y })),
    ...traffic.map((counts, x) => column(counts, x, stepSeconds, top)));
}
