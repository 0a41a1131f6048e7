// Shows a trajectory: its stages, and a playback of its keypoints and costs.

import {
  getElement,
  formatCount,
  createEmptyState,
  setChildren,
  createElement,
  scrollIntoContainer,
} from "../dom.js";
import { setStepDuration, showLength } from "./player.js";
import { createCostPlots, createProjection, measureBounds } from "./trajectory-charts.js";

const MAX_KEYPOINTS = 8;

/** Return `hand`, `goal` and the keypoints that the program names, since a scene can have hundreds. */
function selectKeypoints(keypoints, stages) {
  const terms = stages.flatMap((stage) =>
    [stage.costs, stage.subgoal_constraints, stage.path_constraints].flat(),
  );
  const words = terms.flatMap(({ expression }) => expression.match(/\w+/g) ?? []);
  const names = new Set(["hand", ...stages.map(({ grasp }) => grasp), ...words, "goal"]);
  return [...names].filter((name) => Object.hasOwn(keypoints, name)).slice(0, MAX_KEYPOINTS);
}

function describeStage({ costs, subgoal_constraints, path_constraints, gripper, grasp, release }) {
  const lines = [
    ...costs.map(({ weight, expression }) => [
      "minimize",
      weight === 1 ? expression : `${weight} * (${expression})`,
    ]),
    ...path_constraints.map(({ expression }) => ["keep", expression]),
    ...subgoal_constraints.map(({ expression }) => ["until", expression]),
    gripper !== "keep" && ["gripper", gripper],
    grasp && ["then grasp", grasp],
    release && ["then", "release"],
  ];
  return lines
    .filter(Boolean)
    .map(([label, text]) =>
      createElement("p", {}, createElement("small", {}, `${label} `), createElement("code", {}, text)),
    );
}

/** Show `result.trajectoryResponse`, and return the function that seeks to a step. `editProgram` receives it. */
export function showTrajectory(result, editProgram) {
  const response = result.trajectoryResponse;
  getElement("viewer-title").textContent = "Trajectory";
  if (!response)
    return void setChildren(
      getElement("viewer-body"),
      createEmptyState("The motion and its costs appear here."),
    );
  const { steps, actions, step_duration_s: stepDuration } = response.trajectory;
  const { stages } = response.cost_program;
  const formatTime = (stepIndex) => `${(stepIndex * stepDuration).toFixed(2)} s`;
  // A solver that backtracks enters a stage more than once.
  const startSteps = [...steps.keys()].filter((index) => steps[index].stage !== steps[index - 1]?.stage);
  const rows = startSteps.map((startStep) => {
    const { stage } = steps[startStep];
    const button = createElement(
      "button",
      { onclick: () => seekToStep(startStep) },
      createElement("span", { class: "number" }, `${stage + 1}`),
      createElement("span", {}, stages[stage].name),
      createElement("span", { class: "numeric-value" }, formatTime(startStep)),
    );
    return createElement("li", {}, button);
  });
  const names = selectKeypoints(steps[0].keypoints, stages);
  const [xBounds, yBounds] = measureBounds(steps, names);
  const projections = [
    createProjection("From above", steps, names, [0, 1]),
    createProjection("From the side", steps, names, [xBounds.extent > yBounds.extent ? 0 : 1, 2]),
  ];
  const costPlots = createCostPlots(steps, startSteps.slice(1));
  let shownRow;

  function seekToStep(requestedStep) {
    const stepIndex = Math.max(0, Math.min(requestedStep, actions.length));
    const stage = stages[steps[stepIndex].stage];
    const row = rows[startSteps.findLastIndex((startStep) => startStep <= stepIndex)];
    result.trajectoryStep = stepIndex;
    for (const chart of [...projections, costPlots]) chart.showStep(stepIndex);
    showLength(stepIndex, actions.length);
    getElement("position").setAttribute("aria-valuetext", `${formatTime(stepIndex)}: ${stage.name}`);
    if (row === shownRow) return;
    shownRow?.firstChild.removeAttribute("aria-current");
    (shownRow = row).firstChild.setAttribute("aria-current", "step");
    scrollIntoContainer(row, getElement("plan-body"));
    setChildren(getElement("changes"), createElement("h3", {}, stage.name), describeStage(stage));
  }

  getElement("notes").prepend(
    createElement("ol", { id: "stages", "aria-label": "Stages" }, rows),
    createElement(
      "button",
      { id: "edit-program", onclick: () => editProgram(response) },
      "Edit the cost program",
    ),
  );
  setChildren(
    getElement("viewer-body"),
    createElement(
      "div",
      { id: "projections" },
      projections.map(({ element }) => element),
    ),
    costPlots.element,
  );
  getElement("viewer-summary").textContent =
    `${formatCount(actions.length, "action")}, ${formatTime(actions.length)}`;
  getElement("player").hidden = false;
  setStepDuration(1000 * stepDuration);
  seekToStep(result.trajectoryStep ?? 0);
  return seekToStep;
}
