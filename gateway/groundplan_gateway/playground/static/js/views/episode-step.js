// One episode step: its observation, decision and state changes.

import {
  getElement,
  formatCount,
  createEmptyState,
  setChildren,
  createElement,
  createBadge,
} from "../dom.js";
import { showProvenance } from "./provenance.js";
import { createFactChips } from "./player.js";

const [MAX_FACTS, PLAN_PREVIEW_LENGTH] = [200, 6];

function renderChanges({ added, removed }) {
  const facts = [...added.map((fact) => ["ins", fact]), ...removed.map((fact) => ["del", fact])];
  const omittedCount = facts.length - MAX_FACTS;
  return [
    createFactChips(facts.slice(0, MAX_FACTS)),
    omittedCount > 0 && createElement("small", {}, `and ${formatCount(omittedCount, "more fact")}`),
  ];
}

function renderStepResult(step, nextStep) {
  if (!nextStep)
    return createElement(
      "small",
      {},
      step?.done ? "Nothing is left to do." : "Nothing has been observed since.",
    );
  const isUnchanged = !nextStep.added.length && !nextStep.removed.length;
  return [
    step &&
      nextStep.failed &&
      createElement("p", {}, createBadge("failed", "rejected"), " The robot said that it did not work."),
    isUnchanged ? createElement("small", {}, "No fact changed.") : renderChanges(nextStep),
  ];
}

function renderDecision({ action, done, source, reason, plan = [] }) {
  const rows = plan.map((step) => createElement("li", {}, step));
  const collapsedRows = rows.splice(PLAN_PREVIEW_LENGTH);
  const remainingPlan = createElement(
    "div",
    { id: "remaining-plan" },
    createElement("ol", { class: "code" }, rows),
    collapsedRows.length > 0 &&
      createElement(
        "details",
        {},
        createElement("summary", {}, `${collapsedRows.length} more`),
        createElement("ol", { class: "code", start: PLAN_PREVIEW_LENGTH + 1 }, collapsedRows),
      ),
  );
  return createElement(
    "section",
    { id: "decision" },
    createElement("h3", {}, done ? "The goal holds" : "Action"),
    createElement(
      "p",
      {},
      createElement("code", {}, action ?? "No action"),
      " ",
      createBadge(source, "assumed"),
    ),
    reason && [createElement("h3", {}, "Why"), createElement("p", { id: "answer-reason" }, reason)],
    plan.length > 0 && [createElement("h3", {}, "Remaining plan"), remainingPlan],
  );
}

/** Show the step at the 1-based `position`. Position 0 shows the first observation and its facts. */
export function showEpisodeStep(steps, position) {
  const [step, nextStep] = [steps[position - 1], steps[position]];
  const { observation } = step ?? nextStep ?? {};
  const observationSection = createElement(
    "section",
    {},
    createElement("h3", {}, "Observation"),
    createElement("pre", { id: "observation" }, observation),
  );
  const stepDetails = createElement(
    "div",
    { class: "step-details" },
    step && renderDecision(step),
    observationSection,
  );
  setChildren(
    getElement("viewer-body"),
    steps.length ? stepDetails : createEmptyState("It has taken no step yet."),
  );
  setChildren(getElement("changes"), getElement("changes").firstChild, renderStepResult(step, nextStep));
  showProvenance(step ? { stages: { [`step ${position}`]: step }, trace: step.trace ?? [] } : {});
}
