// An episode in the user's PDDL domain, in which the user reports the outcome of each action.

import { ApiError, sendRequest } from "../api-client.js";
import { getElement, splitLines } from "../dom.js";
import { showError } from "../views/error-notice.js";

const NEGATED_FACT = /^\(\s*not\s*(\(.*\))\s*\)$/i;
const UNUSED_CHANGES_ERROR = {
  code: "invalid_request",
  detail: "Changed facts are sent only with a failure. Delete them, or press It failed.",
};
const controls = getElement("episode-controls");
const changesInput = getElement("observed-changes");
let episode;
let reportedStep;

/** An empty observation means that the state is as predicted. */
async function postStep(id, step, observation = [], failed = false) {
  const { data } = await sendRequest({
    path: `v1/episodes/${id}/steps`,
    body: { step, observation, failed },
  });
  if (data.done) await sendRequest({ path: `v1/episodes/${id}/end`, body: {} });
}

/** Begin an episode for the PDDL request fields `domain` and `problem`, take its first step, and return its id. */
export async function beginManualEpisode({
  world,
  domain,
  problem,
  scene,
  goals,
  deadline_s,
  ...constraints
}) {
  if (Object.keys(constraints).length) {
    const detail = `An episode cannot use ${Object.keys(constraints).join(", ")}. Remove it in the PDDL tab.`;
    throw new ApiError({ code: "invalid_request", detail });
  }
  const { id } = (
    await sendRequest({ path: "v1/episodes", body: { world, domain, problem, scene, goal: goals } })
  ).data;
  await postStep(id, 0);
  return id;
}

/** Show the outcome buttons for the last step of `shownEpisode` while it runs. */
export function showManualControls(shownEpisode) {
  episode = shownEpisode;
  controls.hidden = episode.status !== "running";
  const isWaiting = reportedStep === `${episode.id}/${episode.steps.length}`;
  controls.setAttribute("aria-busy", isWaiting);
}

function parseObservedChanges() {
  const facts = splitLines(changesInput.value);
  return {
    added: facts.filter((fact) => !NEGATED_FACT.test(fact)),
    removed: facts.flatMap((fact) => NEGATED_FACT.exec(fact)?.[1] ?? []),
  };
}

async function reportOutcome(failed) {
  if (controls.getAttribute("aria-busy") === "true") return;
  reportedStep = `${episode.id}/${episode.steps.length}`;
  showManualControls(episode);
  try {
    if (!failed && changesInput.value.trim()) throw new ApiError(UNUSED_CHANGES_ERROR);
    await postStep(
      episode.id,
      episode.steps.length,
      failed ? { scene_changes: parseObservedChanges() } : [],
      failed,
    );
    changesInput.value = "";
    showError(undefined);
  } catch (error) {
    reportedStep = undefined;
    showManualControls(episode);
    showError(error);
    getElement("notice").scrollIntoView({ block: "nearest" });
  }
}

getElement("step-succeeded").addEventListener("click", () => reportOutcome(false));
getElement("step-failed").addEventListener("click", () => reportOutcome(true));
