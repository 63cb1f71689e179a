// The page of --compare. It follows page.js.

const PALETTE = [
  "#1f77b4",
  "#ff7f0e",
  "#2ca02c",
  "#d62728",
  "#9467bd",
  "#8c564b",
  "#e377c2",
  "#7f7f7f",
  "#bcbd22",
  "#17becf",
];
const RUNS_SHOWN_AT_FIRST = 20;
const SPEED = ["train/samples_per_second", "train/data_wait_seconds"];

const { runs, keys } = data;
const view = { smoothing: 0, log: false, steps: null };
/** The charts that are on the screen. The others are drawn when they get there. */
const onScreen = new Set();

for (const [index, run] of runs.entries()) {
  run.color = PALETTE[index] ?? `hsl(${Math.round(index * 137.5) % 360}, 55%, 45%)`;
  run.shown = index < RUNS_SHOWN_AT_FIRST;
  for (const curve of Object.values(run.curves)) {
    curve.values = curve.values.split(" ").map(Number);
  }
}

const swatch = (run) => element("span", { className: "swatch", style: `background: ${run.color}` });
const note = (text) => element("p", { className: "note" }, text);
const shownRuns = () => runs.filter((run) => run.shown);
const digits = (count) => (value) =>
  value.toLocaleString("en", { maximumSignificantDigits: count });

// The table of runs.

function dataWait(run) {
  const waits = run.curves["train/data_wait_seconds"]?.values;
  return waits ? (1000 * waits.reduce((sum, wait) => sum + wait)) / waits.length : null;
}

function columns() {
  const monitors = new Set(runs.filter((run) => run.best !== null).map((run) => run.monitor));
  const setting = (key, index) => ({ title: key, of: (run) => run.settings[index] });
  return [
    { title: "run", of: (run) => run.name },
    { title: "status", of: (run) => run.status },
    ...(monitors.size > 1 ? [{ title: "monitor", of: (run) => run.monitor }] : []),
    {
      title: monitors.size === 1 ? `best ${[...monitors][0]}` : "best",
      of: (run) => run.best,
      text: (value) => value.toPrecision(5),
    },
    { title: "at step", of: (run) => run.bestStep },
    { title: "steps", of: (run) => run.steps },
    { title: "ranks", of: (run) => run.ranks },
    { title: "samples/s", of: (run) => run.samplesPerSecond, text: digits(3) },
    { title: "data wait, ms/step", of: dataWait, text: digits(2) },
    ...keys.map(setting),
  ];
}

/** Numbers by their value, and before any text. */
function compareCells(first, second) {
  const [a, b] = [first, second].map(Number);
  if (Number.isNaN(a) && Number.isNaN(b)) {
    return first.localeCompare(second, "en", { numeric: true });
  }
  return Number.isNaN(a) - Number.isNaN(b) || a - b;
}

function runRow(run, all) {
  run.box = element("input", {
    type: "checkbox",
    checked: run.shown,
    ariaLabel: `show ${run.name}`,
  });
  run.box.onchange = () => show([run], run.box.checked);
  const cells = all.map(({ of, text = String }) => {
    const content = of(run) === null ? "–" : text(of(run));
    return element("td", { title: content }, content);
  });
  cells[0].prepend(swatch(run));
  cells[0].title = `${run.name}\n${run.description}`;
  cells[1].title = run.error;
  return element("tr", {}, element("td", {}, run.box), ...cells);
}

function runTable() {
  const all = columns();
  const rows = new Map(runs.map((run) => [run, runRow(run, all)]));
  const body = element("tbody", {}, ...rows.values());
  const headers = all.map(({ title, of }) => {
    const header = element("th", {}, element("button", {}, title));
    header.onclick = () => {
      const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headers) {
        other.removeAttribute("aria-sort");
      }
      header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const known = runs
        .filter((run) => of(run) !== null)
        .sort((a, b) => sign * compareCells(of(a), of(b)));
      body.append(
        ...[...known, ...runs.filter((run) => of(run) === null)].map((run) => rows.get(run)),
      );
    };
    return header;
  });
  const every = element("input", {
    type: "checkbox",
    checked: runs.every((run) => run.shown),
    ariaLabel: "show all",
  });
  every.onchange = () => show(runs, every.checked);
  const head = element("thead", {}, element("tr", {}, element("th", {}, every), ...headers));
  return element("div", { className: "scroll" }, element("table", { id: "runs" }, head, body));
}

// Curves.

/** An exponential moving average that is not drawn towards zero at its start. */
function smooth(values) {
  let [sum, weight] = [0, 0];
  return values.map((value) => {
    if (!Number.isFinite(value)) {
      return null;
    }
    sum = sum * view.smoothing + value;
    weight = weight * view.smoothing + 1;
    return sum / weight;
  });
}

async function draw(chart) {
  const name = chart.dataset.name;
  const traces = shownRuns()
    .filter((run) => name in run.curves)
    .map((run) => ({
      name: plotlyText(run.name),
      x: run.curves[name].steps,
      y: smooth(run.curves[name].values),
      mode: run.curves[name].steps.length <= 20 ? "lines+markers" : "lines",
      line: { color: run.color, width: 1.5 },
      marker: { size: 4 },
    }));
  const isNew = !chart.layout;
  await plot(chart, traces, {
    xaxis: {
      title: { text: "step", standoff: 4 },
      ...(view.steps ? { range: [...view.steps] } : { autorange: true }),
    },
    yaxis: { type: view.log ? "log" : "linear", exponentformat: "e" },
  });
  if (isNew) {
    chart.on("plotly_relayout", (change) => shareZoom(chart, change));
  }
}

function shareZoom(source, change) {
  if ("xaxis.range[0]" in change || "xaxis.autorange" in change) {
    view.steps = change["xaxis.autorange"] ? null : source.layout.xaxis.range;
    [...onScreen].filter((chart) => chart !== source).forEach(draw);
  }
}

const watcher = new IntersectionObserver(
  (changes) => {
    for (const { target, isIntersecting } of changes) {
      onScreen.delete(target);
      if (isIntersecting) {
        onScreen.add(target);
        draw(target);
      }
    }
  },
  { rootMargin: "600px" },
);

function charts(title, names) {
  const boxes = names.map((name) => {
    const chart = element("div", { className: "chart" });
    chart.dataset.name = name;
    watcher.observe(chart);
    return element("div", {}, element("h3", {}, name), chart);
  });
  return names.length > 0
    ? [element("h2", {}, title), element("div", { className: "charts" }, ...boxes)]
    : [];
}

function curveSections() {
  const names = [...new Set(runs.flatMap((run) => Object.keys(run.curves)))].sort();
  const first = [`validation/${runs[0].monitor}`, "validation/loss", "train/loss"].filter((name) =>
    names.includes(name),
  );
  const scores = [...new Set([...first, ...names])].filter((name) => !SPEED.includes(name));
  const averaged = runs
    .flatMap((run) => Object.values(run.curves))
    .reduce((most, curve) => Math.max(most, curve.linesPerPoint), 1);
  return [
    ...charts("Curves", scores),
    ...charts(
      "Throughput, and each step's wait for data",
      SPEED.filter((name) => names.includes(name)),
    ),
    ...(averaged > 1
      ? [
          note(
            `In long curves, each point is the mean of about ${averaged} logged lines, or fewer.`,
          ),
        ]
      : []),
  ];
}

function controls() {
  const smoothing = element("input", {
    id: "smoothing",
    type: "range",
    min: 0,
    max: 0.99,
    step: 0.01,
    value: 0,
  });
  const amount = element("output", {}, "0");
  smoothing.oninput = () => {
    view.smoothing = smoothing.valueAsNumber;
    amount.value = smoothing.value;
    onScreen.forEach(draw);
  };
  const log = element("input", { id: "log", type: "checkbox" });
  log.onchange = () => {
    view.log = log.checked;
    onScreen.forEach(draw);
  };
  return element(
    "div",
    { className: "controls" },
    element("label", {}, "Smoothing ", smoothing, " ", amount),
    element("label", {}, log, " Log scale"),
    element(
      "span",
      { className: "note" },
      "Drag in a chart to zoom all of them, and double-click to go back.",
    ),
  );
}

// The sections that have a part for each shown run.

function differences() {
  const shown = shownRuns();
  const rows = keys.flatMap((key, index) => {
    const values = shown.map((run) => run.settings[index] ?? "–");
    const cell = (value) =>
      element("td", { title: value, className: value === values[0] ? "" : "changed" }, value);
    return new Set(values).size > 1
      ? [element("tr", {}, element("th", {}, key), ...values.map(cell))]
      : [];
  });
  if (rows.length === 0) {
    return [];
  }
  const names = shown.map((run) => element("th", {}, swatch(run), run.name));
  const head = element("thead", {}, element("tr", {}, element("th", {}), ...names));
  return [
    element("h2", {}, "Differences between the configs"),
    note("A marked value differs from that of the first run."),
    element(
      "div",
      { className: "scroll" },
      element("table", { id: "differences" }, head, element("tbody", {}, ...rows)),
    ),
  ];
}

function media() {
  const byName = new Map();
  for (const run of shownRuns()) {
    for (const { name, step, isAudio, base64 } of run.media) {
      const content = isAudio
        ? element("audio", {
            controls: true,
            preload: "metadata",
            src: `data:audio/wav;base64,${base64}`,
          })
        : element("img", { alt: name, src: `data:image/png;base64,${base64}` });
      const figure = element(
        "figure",
        {},
        content,
        element("figcaption", {}, swatch(run), `${run.name}, step ${step}`),
      );
      byName.set(name, [...(byName.get(name) ?? []), figure]);
    }
  }
  const groups = [...byName].flatMap(([name, figures]) => [
    element("h3", {}, name),
    element("div", { className: "media" }, ...figures),
  ]);
  return groups.length > 0 ? [element("h2", {}, "Pictures and audio"), ...groups] : [];
}

const byRun = element("div", {});

function show(some, shown) {
  for (const run of some) {
    run.shown = shown;
    run.box.checked = shown;
  }
  onScreen.forEach(draw);
  byRun.replaceChildren(...differences(), ...media());
}

document.title = runs.length === 1 ? "1 run" : `${runs.length} runs, best first`;
document.body.append(
  element("h1", {}, document.title),
  ...data.notes.map((text) => element("p", { className: "warning" }, text)),
  runTable(),
  ...(runs.length > RUNS_SHOWN_AT_FIRST
    ? [note(`The best ${RUNS_SHOWN_AT_FIRST} runs are shown below. Tick others to add them.`)]
    : []),
  controls(),
  ...curveSections(),
  byRun,
);
show([], true);
