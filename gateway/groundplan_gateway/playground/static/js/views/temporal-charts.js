// A Gantt chart of a temporal plan, and step plots of the numeric fluents that a plan changes.

import { createElement, createSvgElement } from "../dom.js";

const FLUENT_VALUE = /^\(= (\(.*\)) (\S+)\)$/;
const [MAX_GANTT_ROWS, MAX_PLOTS] = [300, 20];

const formatNumber = (value) => `${Number(value.toPrecision(6))}`;

/** Return whether the state change `entry` is a fluent's value, such as `(= (battery) 80)`. */
export const isFluentValue = (entry) => FLUENT_VALUE.test(entry);

/** Return the chart of `schedule`, with the last of the first `stepCount` steps highlighted. */
export function createGanttChart(schedule, stepCount) {
  const makespan = Math.max(...schedule.map(({ start, duration }) => start + duration));
  const formatPercent = (time) => `${(100 * time) / (makespan || 1)}%`;
  const firstIndex = Math.max(0, stepCount - MAX_GANTT_ROWS);
  const rows = schedule
    .slice(firstIndex, firstIndex + MAX_GANTT_ROWS)
    .map(({ start, duration, action }, index) => {
      const interval = `${formatNumber(start)} to ${formatNumber(start + duration)}`;
      const bar = createElement("i", { title: interval });
      Object.assign(bar.style, { left: formatPercent(start), width: formatPercent(duration) });
      return createElement(
        "li",
        { "data-current": firstIndex + index === stepCount - 1 },
        createElement("code", {}, action),
        createElement("span", { class: "track", role: "img", "aria-label": interval }, bar),
      );
    });
  const ticks = [0, makespan / 2, makespan].map((time) => createElement("small", {}, formatNumber(time)));
  const axis = createElement(
    "li",
    {},
    createElement("small", {}, "time"),
    createElement("span", { class: "axis" }, ticks),
  );
  return [
    createElement(
      "h3",
      {},
      rows.length < schedule.length ? `Schedule: ${rows.length} of ${schedule.length} steps` : "Schedule",
    ),
    createElement("ul", { id: "gantt" }, axis, rows),
  ];
}

/** Return each fluent's `[stepCount, value]` points. Its first removed value is its initial one. */
function collectSeries(changes) {
  const series = new Map();
  changes.forEach(({ added, removed }, index) => {
    for (const [entries, stepCount] of [
      [removed, 0],
      [added, index + 1],
    ]) {
      for (const [, fluent, value] of entries.map((entry) => FLUENT_VALUE.exec(entry)).filter(Boolean)) {
        if (!series.has(fluent)) series.set(fluent, []);
        if (stepCount || !series.get(fluent).length) series.get(fluent).push([stepCount, Number(value)]);
      }
    }
  });
  return series;
}

function createPlot([fluent, points], stepCount, planLength) {
  const values = points.map(([, value]) => value);
  const [min, max] = [Math.min(...values), Math.max(...values)];
  const getY = (value) => (max - value) / (max - min || 1);
  const segments = points.map(([step, value], index) =>
    index ? `H${step}V${getY(value)}` : `M${step} ${getY(value)}`,
  );
  const currentValue = points.findLast(([step]) => step <= stepCount)?.[1];
  const range = `${formatNumber(min)} to ${formatNumber(max)}`;
  const plot = createSvgElement("svg", {
    viewBox: `0 -0.1 ${planLength + 1} 1.2`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${fluent} ranges from ${range}`,
  });
  plot.append(
    createSvgElement("rect", { x: stepCount, y: -0.1, width: 1, height: 1.2 }),
    createSvgElement("path", { d: `${segments.join("")}H${planLength + 1}` }),
  );
  const label = `${fluent} = ${currentValue === undefined ? "undefined" : formatNumber(currentValue)}`;
  return createElement(
    "li",
    {},
    createElement("span", {}, createElement("code", {}, label), createElement("small", {}, range)),
    plot,
  );
}

/** Return a plot, after `stepCount` steps, of each fluent in `changes` that matches `query`, or false if none does. */
export function createFluentPlots(changes, stepCount, query) {
  const series = [...collectSeries(changes)].filter(([fluent]) => fluent.toLowerCase().includes(query));
  const plots = series.slice(0, MAX_PLOTS).map((entry) => createPlot(entry, stepCount, changes.length));
  const suffix =
    series.length > MAX_PLOTS ? `: ${MAX_PLOTS} of ${series.length}. Use Find to see others.` : "";
  return (
    plots.length > 0 && [
      createElement("h3", {}, `Numeric fluents, by step${suffix}`),
      createElement("ul", { id: "fluents" }, plots),
    ]
  );
}
