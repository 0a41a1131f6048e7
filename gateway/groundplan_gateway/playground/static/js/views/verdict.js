// The verdict banner above the steps, and the notes below them.

import {
  getElement,
  formatCount,
  createEmptyState,
  setChildren,
  createElement,
  createBadge,
} from "../dom.js";
import { describeInterpretation } from "../interpretation.js";
import { getErrorTitle } from "./error-notice.js";

const REFUSAL_CODES = ["no_plan", "no_trajectory", "rejected", "unsure"];

function describeVerdict({ status, step, reason, assumptions, confidence }, isPlanVerdict, differenceCount) {
  if (status === "verified") return "Every step runs, and every goal holds at the end.";
  if (status === "assumed")
    return `The rules accept it, given ${formatCount(assumptions.length, "assumption")} below.`;
  if (status === "unchecked" && differenceCount !== undefined)
    return `No rule can decide this. It has ${formatCount(differenceCount, "difference")} from groundplan's own answer.`;
  if (status === "unchecked") return `No rule can decide this. Confidence: ${confidence.toFixed(2)}.`;
  return Number.isInteger(step)
    ? `${isPlanVerdict ? "Step" : "Subgoal"} ${step + 1} fails: ${reason}`
    : reason;
}

function renderNote(title, entries) {
  return (
    entries?.length > 0 && [
      createElement("h3", {}, title),
      createElement(
        "ul",
        {},
        entries.map((entry) => createElement("li", {}, entry)),
      ),
    ]
  );
}

function getVerdict(result) {
  const { plan, storyboard } = result.edit ?? result;
  // If a subgoal is unreachable, report it rather than the incomplete plan.
  if (!result.edit && result.subgoals && result.verdict?.status === "rejected") return result.verdict;
  if (!result.edit && result.isScorerVerdict) return result.verdict;
  return plan ? storyboard?.verdict : result.verdict;
}

function describeCost(result) {
  const { cost, makespan } = (result.edit ?? result).storyboard ?? {};
  const optimality = result.optimal && !result.edit ? ", and no plan costs less" : "";
  return [
    Number.isFinite(cost) && ` It costs ${cost}${optimality}.`,
    Number.isFinite(makespan) && ` Its makespan is ${makespan}.`,
  ];
}

/** Return the banner's `tone`, badge `label` and `content`, or undefined if there is no verdict to show. */
function buildBanner(result, isStale, retryEdit) {
  const { plan, storyboard, error } = result.edit ?? result;
  const verdict = getVerdict(result);
  if (isStale && (verdict || plan || REFUSAL_CODES.includes(error?.details?.code))) {
    const content = `The task has changed since this answer. Press ${getElement("run").textContent} to update it.`;
    return { tone: "unchecked", label: "out of date", content };
  }
  if (!verdict) {
    const retryButton =
      result.edit && createElement("button", { id: "retry-check", onclick: retryEdit }, "Check again");
    return (
      plan && error && { tone: "unchecked", label: "not checked", content: [retryButton, error.message] }
    );
  }
  const { status } = verdict;
  if (status === "verified" && result.uncheckedText)
    return { tone: "unchecked", label: "unchecked", content: result.uncheckedText };
  const hasNoGoal = plan && storyboard?.goal_progress?.length === 0;
  const verifiedText = hasNoGoal ? "Every step runs. There is no goal to check." : result.verifiedText;
  const description =
    (status === "verified" && verifiedText) ||
    describeVerdict(verdict, verdict === storyboard?.verdict || !result.subgoals, result.differenceCount);
  const cost = status === "verified" && describeCost(result);
  if (!result.interpretation) return { tone: status, label: status, content: [description, cost] };
  const understood = describeInterpretation(result.interpretation).join(", ") || "nothing to do";
  const summary =
    { verified: "Only the plan is verified, not the interpretation.", rejected: description }[status] ??
    `The interpretation is not verified. ${description}`;
  const content = [
    summary,
    cost,
    createElement("br"),
    "Understood as: ",
    createElement("code", {}, understood),
  ];
  const tone = status === "rejected" ? status : "unchecked";
  return { tone, label: tone, content };
}

/** Show the verdict banner of `result`, or of its edit. `retryEdit` repeats a validation request that failed. */
export function showVerdict(result, isStale, retryEdit) {
  const banner = buildBanner(result, isStale, retryEdit);
  const element = getElement("verdict");
  element.dataset.tone = banner?.tone ?? "unchecked";
  element.toggleAttribute("data-interpreted", Boolean(result.interpretation));
  setChildren(
    element,
    banner && [createBadge(banner.label, banner.tone), createElement("p", {}, banner.content)],
  );
}

/** Show the title of the plan panel, and the notes of `result` below the steps. */
export function showNotes(result) {
  const { plan, storyboard, error } = result.edit ?? result;
  const verdict = getVerdict(result);
  getElement("plan-title").textContent = result.planTitle ?? (!plan && result.verdict ? "Answer" : "Plan");

  setChildren(
    getElement("notes"),
    !plan && !verdict && createEmptyState(error ? `${getErrorTitle(error)}.` : result.hint),
    plan?.length === 0 &&
      verdict &&
      verdict.status !== "rejected" &&
      createEmptyState("The goals hold already."),
    renderNote("Assumptions", verdict?.assumptions),
    renderNote("Side effects", plan && verdict?.status !== "rejected" && storyboard?.side_effects),
    Object.entries(result.notes ?? {}).map(([title, entries]) => renderNote(title, entries)),
    Object.entries(result.texts ?? {}).map(([title, text]) =>
      createElement(
        "details",
        { open: !plan },
        createElement("summary", {}, title),
        createElement("pre", {}, text),
      ),
    ),
  );
}
