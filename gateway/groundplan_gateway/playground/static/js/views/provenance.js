// The provenance panel: each stage's source, the model trace, and timings.

import { getElement, createEmptyState, setChildren, createElement, createBadge } from "../dom.js";

const SUCCESS_OUTCOMES = new Set(["ok", "verified", "agrees"]);
const NEUTRAL_OUTCOMES = new Set(["assumed", "unchecked"]);

const formatDuration = (ms) =>
  ms >= 1000 ? `${(ms / 1000).toFixed(2)} s` : `${ms.toFixed(ms < 10 ? 2 : ms < 100 ? 1 : 0)} ms`;

function createBar(label, value, maxValue, valueText) {
  const filled = createElement("i");
  filled.style.width = `${(100 * value) / (maxValue || 1)}%`;
  return createElement(
    "li",
    {},
    createElement("span", {}, label),
    createElement("span", { class: "track" }, filled),
    createElement("span", { class: "numeric-value" }, valueText),
  );
}

function createTimingBars(responses) {
  const ms = Math.max(...responses.map((response) => response.ms));
  const timings = responses.flatMap((response) => response.timings);
  const stages = timings.filter(({ name }) => name !== "total");
  const totals = timings.filter(({ name }) => name === "total").map((timing) => timing.ms);
  const rows = [
    ...stages.map((timing) => [timing.name.replace(".", " · "), timing.ms]),
    ...(totals.length ? [["on the server", Math.max(...totals)]] : []),
    ["round trip", ms],
  ];
  return createElement(
    "ul",
    { class: "bars", id: "timings" },
    rows.map(([label, value]) => createBar(label, value, ms, formatDuration(value))),
  );
}

function createTraceRow({
  module,
  stage,
  round,
  outcome,
  seconds,
  detail,
  model,
  prompt_tokens,
  completion_tokens,
  votes,
}) {
  const voteCounts = Object.entries(votes ?? {});
  const maxValue = Math.max(...voteCounts.map(([, count]) => count));
  const attributes = [
    model,
    round > 0 && `round ${round + 1}`,
    prompt_tokens && `${prompt_tokens} tokens in, ${completion_tokens ?? 0} out`,
  ];
  return createElement(
    "li",
    { "data-stage": stage },
    createElement("b", {}, `${module} · ${stage}`),
    createBadge(
      outcome.replaceAll("_", " "),
      SUCCESS_OUTCOMES.has(outcome) ? "verified" : NEUTRAL_OUTCOMES.has(outcome) ? outcome : "rejected",
    ),
    createElement("small", {}, attributes.filter(Boolean).join(" · ")),
    createElement("span", { class: "numeric-value" }, formatDuration(seconds * 1000)),
    detail && createElement("blockquote", {}, detail),
    voteCounts.length > 0 &&
      createElement(
        "ul",
        { class: "bars votes" },
        voteCounts.map(([text, count]) => createBar(text, count, maxValue, `${count}`)),
      ),
  );
}

/** Show the `stages`, `responses` and `trace` of a result. */
export function showProvenance({
  stages,
  responses = [],
  edit,
  trace = responses.flatMap(({ data }) => data.trace ?? []),
}) {
  if (!stages) return setChildren(getElement("provenance-body"), createEmptyState("There is no answer yet."));
  const cachedCount = responses.filter(({ data }) => data.cached).length;
  const cacheStatus = cachedCount === 0 ? "miss" : cachedCount === responses.length ? "hit" : "partial hit";
  const sources = Object.entries(stages).map(([module, { source }]) => [module, source]);
  if (edit) sources.push(["edits", "you"]);
  if (responses.length) sources.push(["cache", cacheStatus]);
  setChildren(
    getElement("provenance-body"),
    createElement(
      "dl",
      { id: "sources" },
      sources.map(([term, source]) =>
        createElement(
          "div",
          { "data-stage-name": term },
          createElement("dt", {}, term),
          createElement("dd", {}, source),
        ),
      ),
    ),
    responses.length > 0 && createTimingBars(responses),
    trace.length > 0 && [
      createElement("h3", {}, cachedCount ? "Trace of the cached answer" : "Trace"),
      createElement("ol", { id: "trace" }, trace.map(createTraceRow)),
    ],
  );
}
