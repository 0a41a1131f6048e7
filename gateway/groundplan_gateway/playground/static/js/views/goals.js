// The goals panel: goals with their satisfaction status, and subgoals.

import { getElement, setChildren, createElement, createBadge } from "../dom.js";
import { createIcon } from "../icons.js";

function createClauseRows({ clauses = [], avoid = [] } = {}) {
  const createEntry = (entry) =>
    createElement(
      "dd",
      { class: "code" },
      avoid.includes(entry) && createElement("small", {}, "avoid "),
      entry,
    );
  return clauses.map(({ text, entries }) => [
    createElement("dt", {}, createElement("mark", {}, text)),
    entries.length
      ? entries.map(createEntry)
      : createElement("dd", {}, createElement("small", {}, "no goal of its own")),
  ]);
}

/** Show the goals of `result`. Return a function that marks those satisfied after `stepCount` steps. */
export function showGoals(result, storyboard) {
  const stages = (result.orderedGoals ?? []).map((stage, index) => ({
    text: stage.join(" and "),
    stage_index: index,
  }));
  const goals = (result.plan && storyboard?.goal_progress) || [
    ...stages,
    ...(result.goals ?? []).map((text) => ({ text })),
  ];
  const rows = goals.map(({ text, is_action, stage_index, toggle_steps }) =>
    createElement(
      "li",
      {},
      toggle_steps && createElement("span", { class: "checkmark", role: "img" }, createIcon("check")),
      createElement(
        "span",
        {},
        is_action && createElement("small", {}, "do "),
        Number.isInteger(stage_index) && createElement("small", {}, stage_index ? "then " : "first "),
        text,
      ),
    ),
  );
  const avoidRows = (result.avoid ?? []).map((entry) =>
    createElement("li", {}, createElement("span", {}, createElement("small", {}, "avoid "), entry)),
  );
  const subgoalVerdict = result.stages?.subgoals?.verdict;
  const subgoals = (result.subgoals ?? []).map((text, index) =>
    createElement(
      "li",
      {},
      text,
      index === subgoalVerdict?.step && createElement("p", { class: "reason" }, subgoalVerdict.reason),
    ),
  );
  const createSection = (title, stage, list) => {
    const { status, confidence } = result.stages?.[stage]?.verdict ?? {};
    const badgeText = status === "unchecked" ? `unchecked, confidence ${confidence.toFixed(2)}` : status;
    return (
      list.children.length > 0 && [
        createElement("header", {}, createElement("h2", {}, title), status && createBadge(badgeText, status)),
        list,
      ]
    );
  };
  setChildren(
    getElement("goals-panel"),
    result.task && [
      createElement("header", {}, createElement("h2", {}, "Task")),
      createElement("p", {}, result.task),
    ],
    createSection(
      "From your words",
      undefined,
      createElement("dl", { id: "clauses" }, createClauseRows(result.interpretation)),
    ),
    createSection("Goals", "goals", createElement("ul", { class: "code", id: "goal-list" }, rows, avoidRows)),
    createSection(
      "Subgoals",
      "subgoals",
      createElement("ol", { class: "code", id: "subgoal-list" }, subgoals),
    ),
  );

  return (stepCount) =>
    goals.forEach(({ toggle_steps }, index) => {
      if (!toggle_steps) return;
      const isSatisfied = toggle_steps.filter((toggleStep) => toggleStep <= stepCount).length % 2 === 1;
      rows[index].toggleAttribute("data-satisfied", isSatisfied);
      rows[index].firstChild.setAttribute("aria-label", isSatisfied ? "met" : "not met");
    });
}
