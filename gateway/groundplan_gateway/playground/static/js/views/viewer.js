// The viewer panel: a scene view, a fact chart, or PDDL operators.

import { getElement, createEmptyState, setChildren, createElement } from "../dom.js";
import { createFactChart } from "./fact-chart.js";
import { createSceneView } from "./scene-view.js";

const searchInput = getElement("find");
let view;
let renderArguments = [0];

/** Choose the view for `result` and its `storyboard`. `isNewScene` resets the search and scroll position. */
export function setViewerContent(result, storyboard, isNewScene, applySuggestion) {
  if (isNewScene) {
    searchInput.value = "";
    getElement("viewer-body").scrollTop = 0;
  }
  setChildren(getElement("robot"));
  const { readings = [], goals = result.goals ?? [] } = result.error?.details ?? {};
  const mentionedFacts = [
    ...goals,
    ...readings.flatMap((interpretation) => [interpretation.goals, interpretation.must_do].flat()),
  ];
  view =
    storyboard &&
    (storyboard.object_views
      ? createSceneView(storyboard, mentionedFacts.filter(Boolean))
      : createFactChart(storyboard));
  searchInput.hidden = !view;
  getElement("legend").hidden = !storyboard?.object_views;
  getElement("viewer-title").textContent = view?.title ?? (result.operators ? "Operators" : "Picture");
  getElement("viewer-summary").textContent = view?.summary ?? "";
  if (view) return;
  setChildren(
    getElement("viewer-body"),
    result.followUp &&
      createElement(
        "button",
        { class: "follow-up", onclick: () => applySuggestion(result.followUp) },
        result.followUp.label,
      ),
    result.operators
      ? createElement("pre", { id: "operators" }, result.operators)
      : createEmptyState("A picture appears here once there is a scene or a plan."),
  );
}

/** Render the state after `stepCount` steps. `failedStep` is the next step, if it is selected and fails. */
export function renderViewer(stepCount, failedStep) {
  renderArguments = [stepCount, failedStep];
  view?.render(stepCount, failedStep, searchInput.value.trim().toLowerCase());
}

searchInput.addEventListener("input", () => renderViewer(...renderArguments));
