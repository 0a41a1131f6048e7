// Shows an episode, and polls for new steps while it runs.
//
// A step record reports the outcome of the preceding action, so an action's result is read from the next record.

import {
  getElement,
  formatCount,
  createEmptyState,
  setChildren,
  createElement,
  createBadge,
  scrollIntoContainer,
} from "../dom.js";
import { ApiError, sleep, sendRequest } from "../api-client.js";
import { showEpisodeStep } from "./episode-step.js";
import { showError } from "./error-notice.js";
import { showLength, showPosition } from "./player.js";

const [POLL_MS, RETRY_MS, IDLE_MS] = [500, 1500, 15_000];
const STATUSES = {
  running: ["assumed", "New steps appear as they are taken."],
  succeeded: ["verified", "It reached its goal."],
  failed: ["rejected", "It did not reach its goal."],
  idle: ["unchecked", "No new step for a while. Its client may have stopped."],
  disconnected: ["unchecked", "The status is unknown until the service answers again."],
  stopped: ["rejected", "The demonstration stopped before its end."],
  ended: ["unchecked", "Its client reported neither success nor failure."],
};

const formatAction = ({ action, done }) => (done ? "The goal holds" : action);

function showSummary({ id, world, goal, policy }) {
  const subtitle = [world, policy].join(" · ");
  const link = createElement("a", { href: `#episode=${encodeURIComponent(id)}` }, "Link to this episode");
  setChildren(
    getElement("goals-panel"),
    createElement("header", {}, createElement("h2", {}, "Goal"), createElement("small", {}, subtitle)),
    createElement("p", {}, goal),
    createElement("p", {}, link),
  );
}

function showStatus(status, steps) {
  const [tone, description] = STATUSES[status];
  const failureCount = steps.filter(({ failed }) => failed).length;
  getElement("viewer-summary").textContent =
    formatCount(steps.length, "step") + (failureCount ? `, ${failureCount} failed` : "");
  if (getElement("verdict").firstChild?.textContent === status) return; // Avoids a repeated screen reader announcement.
  setChildren(
    getElement("verdict"),
    createBadge(status, tone),
    createElement("p", {}, description),
  ).dataset.tone = tone;
}

/** Show `result.episode` until `signal` aborts. Return the function that seeks to a step. */
export function showEpisode(result, signal) {
  const { episode } = result;
  getElement("viewer-title").textContent = "Episode";
  if (!episode)
    return void setChildren(
      getElement("viewer-body"),
      createEmptyState("What the robot saw and chose appears here."),
    );
  const { steps } = episode;
  const list = createElement("ol", { id: "episode-steps", "aria-label": "Steps" });
  let position = result.episodePosition ?? steps.length;

  let hasPollError = false;
  let lastStepTime = performance.now();

  function updateStatus() {
    let { status } = episode;
    if (result.demo?.stopReason && ["running", "ended"].includes(status)) status = "stopped";
    else if (hasPollError) status = "disconnected";
    else if (status === "running" && !result.onEpisodeUpdate && performance.now() - lastStepTime > IDLE_MS)
      status = "idle";
    showStatus(status, steps);
    result.onEpisodeUpdate?.(episode);
  }

  function seekToStep(requestedPosition) {
    const hadFocus = list.contains(document.activeElement);
    result.episodePosition = position = Math.max(0, Math.min(requestedPosition, steps.length));
    for (const button of list.querySelectorAll("[tabindex='0']")) {
      button.removeAttribute("aria-current");
      button.tabIndex = -1;
    }
    const button = list.children[Math.max(position - 1, 0)]?.firstChild;
    if (button) {
      button.tabIndex = 0;
      if (position) button.setAttribute("aria-current", "step");
      if (hadFocus) button.focus({ preventScroll: true });
      scrollIntoContainer(button, getElement("plan-body"));
    }
    showPosition(position, steps.map(formatAction));
    showEpisodeStep(steps, position);
  }

  function appendNewSteps() {
    for (let index = list.children.length; index < steps.length; index++) {
      const number = createElement("span", { class: "number" }, `${index + 1}`);
      const row = createElement("button", { tabindex: -1, onclick: () => seekToStep(index + 1) }, number);
      row.append(createElement("code", {}, formatAction(steps[index])));
      if (steps[index].failed) list.lastChild?.firstChild.append(createBadge("failed", "rejected"));
      list.append(createElement("li", {}, row));
    }
    updateStatus();
  }

  async function pollEpisode() {
    while (episode.status === "running" || steps.length < episode.next_step) {
      await sleep(hasPollError ? RETRY_MS : steps.length < episode.next_step ? 0 : POLL_MS);
      const path = `${result.request.path}?start=${steps.length}`;
      const { data, error } = await sendRequest({ path }, signal).catch((error) => ({ error }));
      if (signal.aborted) return;
      if (error || hasPollError) showError(error);
      hasPollError = Boolean(error);
      updateStatus();
      if (["unknown_episode", "unauthorized"].includes(error?.details.code)) return;
      if (error) continue;
      if (data.steps.length) lastStepTime = performance.now();
      const wasAtLastStep = position === steps.length;
      steps.push(...data.steps);
      Object.assign(episode, data, { steps });
      appendNewSteps();
      if (!data.steps.length) continue;
      // Auto-advance only if the last step was selected.
      if (wasAtLastStep) seekToStep(steps.length);
      else showLength(position, steps.length);
    }
    if (result.demo?.stopReason)
      showError(new ApiError({ code: "demo_stopped", detail: result.demo.stopReason }));
  }

  list.addEventListener("keydown", (event) => {
    const direction = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!direction) return;
    event.preventDefault();
    seekToStep(position + direction);
  });
  showSummary(episode);
  setChildren(getElement("notes"), list);
  appendNewSteps();
  seekToStep(position);
  pollEpisode();
  return seekToStep;
}
