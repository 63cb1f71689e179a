// What the script of every page starts with. The two are joined into one module.

export const data = JSON.parse(document.getElementById("data").textContent);

/** Children that are strings become text nodes, so nothing from a run is ever read as HTML. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** plotly.js reads some tags in its labels, such as links. */
export function plotlyText(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

export function plot(chart, traces, layout) {
  const common = {
    margin: { l: 56, r: 12, t: 26, b: 40 },
    showlegend: false,
    hoverlabel: { namelength: -1 },
  };
  const buttons = [["toImage", "zoom2d", "pan2d", "autoScale2d"]];
  return Plotly.react(
    chart,
    traces,
    { ...common, ...layout },
    { responsive: true, displaylogo: false, modeBarButtons: buttons, doubleClick: "autosize" },
  );
}
