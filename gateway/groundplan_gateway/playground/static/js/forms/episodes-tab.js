// The Episodes tab: follows an episode by id or link, or runs one in the demo kitchen or the user's domain.

import { getElement, setChildren, createElement } from "../dom.js";
import { ApiError, sendRequest } from "../api-client.js";
import { showEpisode } from "../views/episode.js";
import { createDemo, runDemo } from "./demo-episode.js";
import { beginManualEpisode, showManualControls } from "./manual-episode.js";
import { createModeSelector } from "./mode-selector.js";

const EPISODE_ID_PATTERN = /(?:^|#episode=|\/episodes\/)([\w-]+)(?:\/steps|\/)?$/;

/** Return the episode id in the URL fragment, or "". */
export const getLinkedEpisodeId = () => (location.hash.startsWith("#episode=") ? location.hash.slice(9) : "");

/** Return the tab's controller. */
export function createEpisodesTab({ runJob, updateSubmitLabel, getPddlFields }) {
  const [idInput, policySelect, changesInput] = ["episode-id", "policy", "observed-changes"].map(getElement);
  const modes = createModeSelector("episodes", updateSubmitLabel);
  let demo;
  let demoController; // Undefined until this page load starts or resumes `demo`.
  let manualEpisodeId;

  getElement("open-episode").addEventListener("click", () => runJob());
  idInput.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault(); // Submitting the form would start a demo episode.
    event.stopPropagation();
    runJob();
  });

  async function fetchEpisode(id, signal) {
    const request = { path: `v1/episodes/${id}`, python: `resume("${id}").history()` };
    const { data } = await sendRequest(request, signal);
    idInput.value = id;
    history.replaceState(null, "", `#episode=${id}`);
    if (id === demo?.id && data.status === "running" && !demoController) {
      demoController = new AbortController();
      runDemo(demo, demoController.signal);
    }
    const onEpisodeUpdate = id === manualEpisodeId ? showManualControls : undefined;
    return { request, episode: data, demo: id === demo?.id ? demo : undefined, onEpisodeUpdate };
  }

  async function startDemo(_, signal) {
    demoController?.abort();
    const [seed, failureInterval] = ["kitchen", "failure-interval"].map((id) => Number(getElement(id).value));
    demo = await createDemo({ seed, policy: policySelect.value, failureInterval });
    demoController = new AbortController();
    runDemo(demo, demoController.signal);
    return fetchEpisode((idInput.value = demo.id), signal);
  }

  async function startManualEpisode(_, signal) {
    manualEpisodeId = await beginManualEpisode(getPddlFields());
    return fetchEpisode(manualEpisodeId, signal);
  }

  const getStartFunction = () => (modes.current === "kitchen" ? startDemo : startManualEpisode);

  async function openEpisode(_, signal) {
    const [, id] = EPISODE_ID_PATTERN.exec(idInput.value.trim()) ?? [];
    if (!id) throw new ApiError({ code: "unknown_episode", detail: "Give an episode's id, or its link." });
    return fetchEpisode(id, signal);
  }

  return {
    getSubmitLabel: () => (modes.current === "kitchen" ? "Play a demonstration" : "Begin an episode"),
    getState: () => ({ demo, manualEpisodeId, observedChanges: changesInput.value }),
    setState: (state) => ({ demo, manualEpisodeId, observedChanges: changesInput.value } = state),

    async prepare(signal) {
      if (policySelect.length) return;
      const { policies } = (await sendRequest({ path: "v1/policies" }, signal)).data;
      // The PaLM-E policy needs camera frames, which the demo simulator does not provide.
      const names = Object.keys(policies).filter((name) => policies[name] !== "palm_e");
      setChildren(
        policySelect,
        names.map((name) => createElement("option", {}, name)),
      );
    },

    loadFile: ({ id }) => (idInput.value = id),

    createJob: (isSubmitted) => ({
      planTitle: "Steps",
      hint: "Play a demonstration, or open an episode of your own.",
      render: showEpisode,
      execute: isSubmitted ? getStartFunction() : idInput.value.trim() ? openEpisode : undefined,
    }),
  };
}
