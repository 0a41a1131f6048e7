// Shows a result in all panels, and keeps them synchronized during playback and plan editing.

import { getElement, splitLines } from "../dom.js";
import { showGoals } from "./goals.js";
import { showProvenance } from "./provenance.js";
import { initPlayer, setStepDuration, showPosition, stopPlaying } from "./player.js";
import { showRequest } from "./request-panel.js";
import { setViewerContent, renderViewer } from "./viewer.js";
import { getTypedSteps, showSteps, markSteps, selectStep, initStepEditor } from "./step-editor.js";
import { showNotes, showVerdict } from "./verdict.js";
import { sendRequest } from "../api-client.js";
import { showExports } from "./exports.js";

let result;
let applySuggestion;
let markSatisfiedGoals;
let customSeek;
let isStale = false;
let validationController = new AbortController();
let renderController = new AbortController();

/** An edit has its own `plan` and `storyboard`, or an `error` if its validation request failed. */
const getCurrentVersion = () => result.edit ?? result;

/** Return the typed steps if they differ from `plan`, or else undefined. */
function getStepsIfChanged(plan) {
  const steps = getTypedSteps();
  return JSON.stringify(steps) === JSON.stringify(plan.flatMap(splitLines)) ? undefined : steps;
}

/** Show `newResult`. `onSuggestion` receives a follow-up that the user clicks. */
export function showResult(newResult, onSuggestion) {
  // Steps that are typed but not yet validated stay with their result.
  if (result?.plan) result.pendingPlan = getStepsIfChanged(getCurrentVersion().plan);
  validationController.abort();
  renderController.abort();
  renderController = new AbortController();
  stopPlaying();
  setStepDuration();
  [result, applySuggestion] = [newResult, onSuggestion];
  showSteps(getCurrentVersion().plan);
  isStale = false;
  refreshPanels(result.position ?? 0, { isNewScene: true });
  if (result.pendingPlan) restoreEdit(result.pendingPlan);
}

/** Set whether the form has changed since the shown result. A stale result shows no verdict. */
export function setStale(newValue) {
  if (isStale === newValue) return;
  isStale = newValue;
  showValidation();
}

/** Return the edited plan of `tabResult`, including uncommitted text, or undefined if it has no edits. */
export function getEditedPlan(tabResult) {
  if (tabResult === result && result.plan) return getStepsIfChanged(result.plan);
  return tabResult.pendingPlan ?? tabResult.edit?.plan;
}

/** Show and validate `plan` as an edit of the current result. */
export function restoreEdit(plan) {
  showSteps(plan);
  validateEdit(plan, -1);
}

function showValidation() {
  const { plan, storyboard } = getCurrentVersion();
  document.querySelector("main").toggleAttribute("data-stale", isStale);
  showVerdict(result, isStale, () => validateEdit(plan, result.position - 1));
  markSteps(isStale ? undefined : storyboard);
  const isValid = !isStale && plan && storyboard && storyboard.verdict.status !== "rejected";
  showExports(isValid ? result.buildVerifyRequest?.(plan) : undefined);
}

/** The failed step is selected instead of `position`, unless `keepsSelection`. */
function refreshPanels(position, { isNewScene = false, keepsSelection = false }) {
  const { plan, storyboard } = getCurrentVersion();
  const failedIndex = plan && storyboard?.verdict.step;
  const verifyRequest = result.edit && result.buildVerifyRequest?.(plan);
  getElement("plan").removeAttribute("aria-busy");
  getElement("undo-edits").hidden = !result.edit;
  getElement("episode-controls").hidden = true;
  showValidation();
  showNotes(result);
  showProvenance(result);

  markSatisfiedGoals = showGoals(result, storyboard);
  setViewerContent(result, storyboard ?? result.storyboard, isNewScene, applySuggestion);
  showRequest(verifyRequest ?? result.request);
  customSeek = undefined;
  seekToStep(Number.isInteger(failedIndex) && !keepsSelection ? failedIndex + 1 : position);
  customSeek = result.render?.(result, renderController.signal);
}

/** `position` is the number of executed steps. */
function seekToStep(position) {
  if (customSeek) return customSeek(position);
  if (!result) return;
  const { plan, storyboard } = getCurrentVersion();
  result.position = Math.max(0, Math.min(position, plan?.length ?? 0));
  const executedCount = Math.min(result.position, storyboard?.changes.length ?? 0);
  selectStep(result.position - 1);
  showPosition(result.position, plan, storyboard);
  renderViewer(
    executedCount,
    storyboard && executedCount < result.position ? plan[executedCount] : undefined,
  );
  markSatisfiedGoals(executedCount);
}

/** Return `lines` as the server's plan reader does, so that its step indexes match the editor's rows. */
async function normalizeSteps(lines, signal) {
  const upload = new Blob([JSON.stringify(lines)]);
  return (await sendRequest({ path: "playground/steps?name=plan", upload }, signal)).data.plan;
}

async function validateEdit(plan, index, keepsSelection = false) {
  validationController.abort();
  stopPlaying();
  const { signal } = (validationController = new AbortController());
  const edit = { plan };
  getElement("plan").setAttribute("aria-busy", true);
  try {
    edit.plan = await normalizeSteps(plan, signal);
    edit.storyboard = await result.fetchStoryboard(edit.plan, signal);
  } catch (error) {
    edit.error = error;
  }
  if (signal.aborted) return;
  result.edit = edit;
  const isNormalized = JSON.stringify(edit.plan) !== JSON.stringify(plan);
  const hadFocus = getElement("steps").contains(document.activeElement);
  if (isNormalized) showSteps(edit.plan);
  refreshPanels(index + 1, { keepsSelection });
  if (isNormalized && hadFocus) getElement("steps").querySelector("textarea[tabindex='0']")?.focus();
}

initPlayer(seekToStep);
initStepEditor({ onSelect: (index) => seekToStep(index + 1), onEdit: validateEdit });
getElement("undo-edits").addEventListener("click", () => {
  validationController.abort();
  stopPlaying();
  delete result.edit;
  showSteps(result.plan);
  refreshPanels(result.position, {});
  getElement("add-step").focus({ preventScroll: true });
});
