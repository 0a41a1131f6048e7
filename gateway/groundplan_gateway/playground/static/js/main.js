// Entry point: connects the form tabs to the result views.
//
// A tab creates a job: a `request`, an `execute` function that sends it, and `fetchStoryboard`, which validates a
// plan. The result is the job merged with the return value of `execute`. A job without a plan may have a `render`
// function, which fills the plan panel and the viewer itself.

import { createCameraTab } from "./forms/camera-tab.js";
import { initFileInput } from "./forms/file-input.js";
import { createEpisodesTab, getLinkedEpisodeId } from "./forms/episodes-tab.js";
import { readFiles } from "./forms/file-reader.js";
import { createPddlTab } from "./forms/pddl-tab.js";
import { createPromptTab } from "./forms/prompt-tab.js";
import { createSceneTab } from "./forms/scene-tab.js";
import { createTrajectoryTab } from "./forms/trajectory-tab.js";
import { selectTab, initTabList } from "./forms/tab-list.js";
import { getElement } from "./dom.js";
import { createIcon } from "./icons.js";
import { promptForKey, initKeyDialog } from "./key-dialog.js";
import { sendRequest } from "./api-client.js";
import { showError } from "./views/error-notice.js";
import { getEditedPlan, restoreEdit, setStale, showResult } from "./views/result.js";
import {
  getFormSignature,
  getFormValues,
  loadSession,
  saveSessionOnExit,
  setFormValues,
} from "./forms/form-state.js";
import { addReplacedPlan, getReplacedTexts, initPlanRestore, setReplacedTexts } from "./forms/typed-text.js";

const tabs = {};
const resultsByTab = {};
let jobController = new AbortController();
let savedEdits = {}; // For each tab, the edited plan from before a reload, and its form signature.

const getActiveTabName = () => document.body.dataset.tab;

function updateSubmitLabel() {
  getElement("run").textContent = tabs[getActiveTabName()]?.getSubmitLabel() ?? "Plan";
}

function setBusy(isBusy) {
  jobController.abort();
  jobController = new AbortController();
  document.querySelector("main").setAttribute("aria-busy", isBusy);
  return jobController.signal;
}

/** Run the active tab's job. Some tabs send their request only if `isSubmitted`. */
async function runJob({ isSubmitted = false, revealsOutcome = isSubmitted } = {}) {
  const name = getActiveTabName();
  const signal = setBusy(true);
  const result = { isSubmitted };
  const captureError = (operation) => operation().catch((error) => (result.error ??= error));
  await captureError(async () => {
    await tabs[name].prepare?.(signal);
    result.formSignature = getFormSignature(name);
    Object.assign(result, tabs[name].createJob(isSubmitted));
    if (result.request) result.request.skipsCache = getElement("no-store").checked;
    Object.assign(result, await result.execute?.(result.request, signal));
  });
  await captureError(
    async () => (result.storyboard = await result.fetchStoryboard?.(result.plan ?? [], signal)),
  );
  if (signal.aborted) return;
  discardResult(name);
  applySavedEdit(name, result);
  showTabResult((resultsByTab[name] = result));
  if (revealsOutcome) revealOutcome();
  if (result.error?.details?.code === "unauthorized") promptForKey(true);
}

/** Offer the edited plan of the tab `name`, if there is one, for restoring. */
function preserveEditedPlan(name) {
  const plan = resultsByTab[name] && getEditedPlan(resultsByTab[name]);
  if (plan) addReplacedPlan(name, plan);
}

function discardResult(name) {
  preserveEditedPlan(name);
  delete resultsByTab[name];
}

/** An edit from before a reload applies to a `result` for the same form. For another form it can be restored. */
function applySavedEdit(name, result) {
  const { formSignature, plan } = savedEdits[name] ?? {};
  const isSameForm = formSignature === (result.formSignature ?? getFormSignature(name));
  if (!plan || (isSameForm && !result.plan)) return;
  if (isSameForm) result.pendingPlan = plan;
  else addReplacedPlan(name, plan);
  delete savedEdits[name];
}

/** Scroll the error, or else the verdict, into the viewport. */
function revealOutcome() {
  const element = ["notice", "verdict"].map(getElement).find((candidate) => candidate.firstChild);
  element?.scrollIntoView({ block: "nearest" });
}

/** A result is stale while the form differs from the one that produced it. */
function updateStaleness() {
  const name = getActiveTabName();
  const { formSignature, episode } = resultsByTab[name] ?? {};
  setStale(!episode && formSignature !== undefined && formSignature !== getFormSignature(name));
}

function retryJob() {
  runJob({ isSubmitted: resultsByTab[getActiveTabName()]?.isSubmitted, revealsOutcome: true });
}

/** `error` and `retry` differ from those of `result` after a file could not be opened. */
function showTabResult(result, { error = result.error, retry = retryJob } = {}) {
  const tab = tabs[getActiveTabName()];
  const applySuggestion = (suggestion) => {
    tab.applySuggestion(suggestion);
    getElement("run").focus();
    getElement("task-form").requestSubmit();
  };
  setBusy(false);
  showResult(result, applySuggestion);
  updateStaleness();
  showError(error, {
    applySuggestion,
    errorLocation: tab.locateError?.(error?.details),
    objectViews: result.storyboard?.object_views,
    retry,
  });
}

function openTab(name, { forceRun = false } = {}) {
  selectTab(name);
  updateSubmitLabel();
  const cachedResult = resultsByTab[name];
  if (!forceRun) showTabResult(cachedResult ?? { hint: "Working…" });
  // A result with a plan is kept even if it has an error, since the plan may have been edited.
  if (forceRun || !cachedResult || (cachedResult.error && !cachedResult.plan)) return runJob();
}

let pendingFiles; // Files to open again after an API key is entered.

async function openFiles(files) {
  pendingFiles = undefined;
  try {
    const parsedFiles = await readFiles(files);
    for (const file of parsedFiles) {
      file.isPlan = !file.tab;
      file.tab ??= getActiveTabName() === "pddl" ? "pddl" : "scene";
      selectTab(file.tab);
      discardResult(file.tab);
      tabs[file.tab].loadFile(file);
    }
    if (!parsedFiles.length) return;
    await openTab(getActiveTabName(), { forceRun: true });
    revealOutcome();
  } catch (error) {
    updateSubmitLabel();
    showTabResult(resultsByTab[getActiveTabName()] ?? { error }, { error, retry: () => openFiles(files) });
    revealOutcome();
    if (error.details?.code !== "unauthorized") return;
    pendingFiles = files;
    promptForKey(true);
  }
}

function openEpisodeLink() {
  tabs.episodes.loadFile({ id: getLinkedEpisodeId() });
  openTab("episodes", { forceRun: true });
}

function getSessionState() {
  const edits = Object.entries(resultsByTab).map(([name, result]) => [
    name,
    { formSignature: result.formSignature, plan: getEditedPlan(result) },
  ]);
  return {
    activeTab: getActiveTabName(),
    tabStates: Object.fromEntries(Object.entries(tabs).map(([name, tab]) => [name, tab.getState?.()])),
    formValues: getFormValues(),
    replacedTexts: getReplacedTexts(),
    edits: { ...savedEdits, ...Object.fromEntries(edits.filter(([, edit]) => edit.plan)) },
  };
}

function restoreSession({ tabStates, formValues, replacedTexts, edits }) {
  for (const [name, state] of Object.entries(tabStates)) tabs[name].setState(state);
  setFormValues(formValues);
  setReplacedTexts(replacedTexts);
  savedEdits = edits;
}

function toggleTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

for (const element of document.querySelectorAll("[data-icon]"))
  element.prepend(createIcon(element.dataset.icon));
getElement("theme").addEventListener("click", toggleTheme);
getElement("task-form").addEventListener("submit", (event) => event.preventDefault());

try {
  const context = {
    examples: (await sendRequest({ path: "playground/examples" })).data,
    runJob,
    updateSubmitLabel,
    getPddlFields: () => tabs.pddl.getProblemFields(),
  };
  const tabFactories = {
    scene: createSceneTab,
    prompt: createPromptTab,
    pddl: createPddlTab,
    episodes: createEpisodesTab,
    trajectory: createTrajectoryTab,
    camera: createCameraTab,
  };
  for (const [name, createTab] of Object.entries(tabFactories)) tabs[name] = createTab(context);
  const session = loadSession();
  if (session) restoreSession(session);
  saveSessionOnExit(getSessionState);
  getElement("task-form").addEventListener("input", updateStaleness);
  initTabList(openTab);
  initFileInput(openFiles);
  initPlanRestore((plan) => {
    preserveEditedPlan(getActiveTabName());
    restoreEdit(plan);
  });
  initKeyDialog(() => (pendingFiles ? openFiles(pendingFiles) : runJob()));
  getElement("task-form").addEventListener("submit", () => runJob({ isSubmitted: true }));
  getElement("task-form").addEventListener("keydown", (event) => {
    const isSingleLine = "oneLine" in event.target.dataset && !event.shiftKey;
    if (event.key !== "Enter" || event.isComposing || !(event.ctrlKey || event.metaKey || isSingleLine))
      return;
    event.preventDefault();
    getElement("task-form").requestSubmit();
  });
  addEventListener("hashchange", () => getLinkedEpisodeId() && openEpisodeLink());
  // After a reload, the fragment of the last episode must not switch away from the user's tab.
  const linkedId = getLinkedEpisodeId();
  if (linkedId && linkedId !== session?.formValues["episode-id"].value) openEpisodeLink();
  else openTab(session?.activeTab ?? "scene", { forceRun: true });
} catch (error) {
  showError(error);
}
