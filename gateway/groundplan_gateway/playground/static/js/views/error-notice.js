// Shows an error, with the actions that can resolve it.

import { getElement, setChildren, createElement } from "../dom.js";
import { promptForKey } from "../key-dialog.js";
import { describeInterpretation } from "../interpretation.js";
import { parseArguments } from "./player.js";
import { TRANSIENT_ERROR_CODES } from "../api-client.js";

const TITLES = {
  demo_stopped: "The demonstration stopped",
  file: "That file cannot be used",
  forbidden: "This address needs a key",
  invalid_request: "The request is not valid",
  model_failed: "The model failed",
  no_plan: "There is no plan",
  no_trajectory: "No trajectory was verified",
  no_vision: "No vision model is set up",
  overloaded: "The service is busy",
  rate_limited: "Too many requests",
  rejected: "The rules reject the answer",
  timed_out: "The request timed out",
  too_large: "That is too large",
  unauthorized: "A key is needed",
  unavailable: "Not available",
  unknown_action: "No such action",
  unknown_episode: "No such episode",
  unreachable: "No connection",
  unsure: "Not sure what you mean",
};

/** Return a short title for `error`. */
export function getErrorTitle(error) {
  const { code, field, line, reason } = error.details ?? {};
  if (reason === "missing_model") return "This needs a language model";
  if (field && line) return `Error in the ${field}, line ${line}`;
  return TITLES[code] ?? "Something went wrong";
}

/** Describe the object `name` by its states, its parents and its room. */
function describeObject(name, objectViews) {
  const { states = [], place, room } = objectViews[name];
  const outerPlace = place && objectViews[place[1]]?.place;
  const parts = [...states, place?.join(" "), outerPlace?.join(" "), room && `in ${room}`].filter(Boolean);
  return parts.length > 0 && `${name}: ${parts.join(", ")}`;
}

/** Each button also describes the objects that are not common to all `interpretations`. */
function createInterpretationButtons(interpretations, objectViews, applySuggestion) {
  const namesByIndex = interpretations.map(
    ({ goals = [], ordered_goals = [], must_do = [], avoid = [] }) =>
      new Set([...avoid, ...[...goals, ...ordered_goals.flat(), ...must_do].flatMap(parseArguments)]),
  );
  const isDistinctive = (name) =>
    Object.hasOwn(objectViews, name) && !namesByIndex.every((names) => names.has(name));
  return interpretations.map((interpretation, index) => {
    const descriptions = [...namesByIndex[index]]
      .filter(isDistinctive)
      .map((name) => describeObject(name, objectViews));
    return createElement(
      "button",
      { class: "interpretation", onclick: () => applySuggestion(interpretation) },
      createElement("code", {}, describeInterpretation(interpretation).join("\n")),
      descriptions.map((text) => text && createElement("small", {}, text)),
    );
  });
}

/**
 * Show `error`, or clear the notice. `applySuggestion` receives a clicked interpretation or `{instruction}`.
 * `errorLocation` has a button `label` and a `navigate` function. `retry` repeats the failed job.
 */
export function showError(error, { applySuggestion, errorLocation, objectViews = {}, retry } = {}) {
  if (!error) return setChildren(getElement("notice"));
  if (!error.details) console.error(error);
  const { code, readings = [], suggestions = [], goals, commands } = error.details ?? {};
  const interpretationButtons = createInterpretationButtons(readings, objectViews, applySuggestion);
  const suggestionButtons = suggestions.map((instruction) =>
    createElement(
      "button",
      { class: "suggestion", onclick: () => applySuggestion({ instruction }) },
      instruction,
    ),
  );
  const notice = createElement(
    "div",
    { class: "notice", "data-tone": ["unsure", "no_vision"].includes(code) ? "unchecked" : "rejected" },
    createElement("h2", {}, getErrorTitle(error)),
    createElement("p", {}, error.message),
    goals?.length > 0 &&
      createElement(
        "ul",
        { class: "code" },
        goals.map((goal) => createElement("li", {}, goal)),
      ),
    commands?.map((command) => createElement("code", {}, command)),
    interpretationButtons.length > 0 && [
      createElement("h3", {}, "Plan for one of these interpretations"),
      interpretationButtons,
    ],
    suggestionButtons.length > 0 && [
      createElement("h3", {}, "Try one of these instructions"),
      suggestionButtons,
    ],
    retry && TRANSIENT_ERROR_CODES.includes(code) && createElement("button", { onclick: retry }, "Try again"),
    code === "unauthorized" && createElement("button", { onclick: () => promptForKey(true) }, "Enter a key"),
    errorLocation && createElement("button", { onclick: errorLocation.navigate }, errorLocation.label),
  );
  setChildren(getElement("notice"), notice);
}
