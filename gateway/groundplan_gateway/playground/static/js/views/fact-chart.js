// For worlds without a scene renderer: a chart of the step intervals in which each changed fact holds.

import {
  getElement,
  formatCount,
  createEmptyState,
  setChildren,
  createElement,
  scrollIntoContainer,
} from "../dom.js";
import { createFluentPlots, createGanttChart, isFluentValue } from "./temporal-charts.js";

const MAX_ROWS = 300;

/** Return each fact's `[from, to)` intervals of step counts. A fact first seen as removed holds initially. */
function computeIntervals(changes) {
  const intervals = new Map();
  const end = changes.length + 1;
  changes.forEach(({ added, removed }, index) => {
    for (const fact of removed) {
      if (!intervals.has(fact)) intervals.set(fact, [[0, end]]);
      intervals.get(fact).at(-1)[1] = index + 1;
    }
    for (const fact of added) intervals.set(fact, [...(intervals.get(fact) ?? []), [index + 1, end]]);
  });
  return new Map([...intervals].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true })));
}

/** Return the chart's `render` function, `title` and `summary` for a storyboard. */
export function createFactChart({ changes, schedule }) {
  const isFact = (entry) => !isFluentValue(entry);
  const intervals = computeIntervals(
    changes.map(({ added, removed }) => ({ added: added.filter(isFact), removed: removed.filter(isFact) })),
  );
  const container = getElement("viewer-body");
  const formatPercent = (count) => `${(100 * count) / (changes.length + 1)}%`;

  function createRow(fact, stepCount, changedFacts) {
    const bars = intervals.get(fact).map(([from, to]) => {
      const bar = createElement("i");
      Object.assign(bar.style, { left: formatPercent(from), width: formatPercent(to - from) });
      return bar;
    });
    const holds = intervals.get(fact).some(([from, to]) => from <= stepCount && stepCount < to);
    return createElement(
      "li",
      { "data-holds": holds, "data-changed": changedFacts.has(fact) },
      createElement("code", {}, fact),
      createElement(
        "span",
        { class: "track", role: "img", "aria-label": holds ? "holds" : "does not hold" },
        bars,
      ),
    );
  }

  function render(stepCount, failedStep, query) {
    const { added = [], removed = [] } = (!failedStep && changes[stepCount - 1]) || {};
    const changedFacts = new Set([...added, ...removed]);
    const matching = [...intervals.keys()].filter((fact) => fact.toLowerCase().includes(query));
    const facts = matching.filter((fact, index) => index < MAX_ROWS || changedFacts.has(fact));
    const chart = createElement(
      "ul",
      { class: "chart" },
      facts.map((fact) => createRow(fact, stepCount, changedFacts)),
    );
    chart.style.setProperty("--cursor-offset", formatPercent(stepCount));
    chart.style.setProperty("--step-width", formatPercent(1));
    const scrollTop = container.scrollTop;
    const topCharts = [
      schedule?.length > 0 && createGanttChart(schedule, stepCount),
      createFluentPlots(changes, stepCount, query),
    ].filter(Boolean);
    setChildren(
      container,
      topCharts,
      topCharts.length > 0 && createElement("h3", {}, "Facts, by step"),
      facts.length ? chart : createEmptyState(query ? "No fact matches." : "No step has changed a fact."),
      facts.length < matching.length &&
        createEmptyState(`${matching.length - facts.length} more. Use Find to see them.`),
    );
    container.scrollTop = scrollTop;
    const firstChangedRow = chart.querySelector("[data-changed]");
    if (firstChangedRow && !topCharts.length) scrollIntoContainer(firstChangedRow, container);
  }

  return { render, title: "State", summary: `${formatCount(intervals.size, "fact")} that the plan changes` };
}
