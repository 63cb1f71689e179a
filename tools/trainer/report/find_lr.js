// The page of --find-lr. It follows page.js.

const { rates, losses, smoothed, suggestion } = data;
const chart = element("div", { className: "chart large" });
document.title = "Learning rate finder";
document.body.append(element("h1", {}, document.title), element("p", {}, data.advice), chart);

// The last losses have diverged, and would flatten the rest.
const [lowest, first] = [Math.min(...smoothed), smoothed[0]];
const margin = Math.max(first - lowest, Math.abs(first) / 10) / 2;
const mark = {
  type: "line",
  x0: suggestion,
  x1: suggestion,
  yref: "paper",
  y0: 0,
  y1: 1,
  line: { dash: "dot" },
};
plot(
  chart,
  [
    { name: "loss", x: rates, y: losses, mode: "markers", marker: { color: "#9db8d9", size: 5 } },
    { name: "smoothed", x: rates, y: smoothed, mode: "lines", line: { color: "#1f5fae" } },
  ],
  {
    xaxis: { type: "log", title: { text: "learning rate" }, exponentformat: "e" },
    yaxis: { title: { text: "training loss" }, range: [lowest - margin / 2, first + margin] },
    shapes: suggestion === null ? [] : [mark],
  },
);
