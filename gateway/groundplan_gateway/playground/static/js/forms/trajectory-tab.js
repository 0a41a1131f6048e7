// The Trajectory tab: robot motion in a Meta-World task or in the user's MuJoCo scene.

import { getElement } from "../dom.js";
import { ApiError, sendRequest } from "../api-client.js";
import { formatJson } from "../views/snippets.js";
import { showTrajectory } from "../views/trajectory.js";
import { createModeSelector } from "./mode-selector.js";
import { findFileText, findIncludedFiles, findRootText, mergeModelFiles } from "./model-files.js";
import { replaceText } from "./typed-text.js";

const getText = (id) => getElement(id).value.trim();

/** Return the JSON value in the field `id`, or undefined if it is empty. Throws ApiError, naming `field`. */
function parseJsonField(id, field) {
  try {
    return getText(id) ? JSON.parse(getText(id)) : undefined;
  } catch (error) {
    throw new ApiError({ code: "invalid_request", detail: `${field}: ${error.message}` });
  }
}

function setJsonField(id, value) {
  replaceText(getElement(id), value && Object.keys(value).length ? formatJson(value) : "");
  getElement(id).closest("details").open = getText(id) !== "";
}

const getOtherFields = () => parseJsonField("other-fields", "the other request fields");

function buildScene(simulator, includedFiles) {
  if (simulator === "mujoco") {
    const includes = includedFiles.length ? Object.fromEntries(includedFiles) : undefined;
    return { simulator, mjcf: getText("mjcf"), includes };
  }
  const seed = getText("scene-seed");
  return { simulator, task: getText("metaworld-task"), seed: /^\d*$/.test(seed) ? Number(seed) : seed };
}

/** Copy the program of a response to the form. Its plan replaces the instruction, so the goal stays the same. */
function editProgram({ cost_program, solver, plan, goals }) {
  if (plan) setJsonField("other-fields", { ...getOtherFields(), plan, goals });
  replaceText(getElement("motion-instruction"), "");
  getElement("solver").value = solver;
  setJsonField("cost-program", cost_program);
  getElement("task-form").dispatchEvent(new Event("input"));
  getElement("cost-program").focus();
}

/** Return the tab's controller. */
export function createTrajectoryTab({ updateSubmitLabel }) {
  const modes = createModeSelector("trajectory", updateSubmitLabel);
  let modelFiles = []; // The `[path, text]` of each opened MJCF file.

  const getIncludedFiles = () => findIncludedFiles(modelFiles, getText("mjcf"));

  /** A file that the model in the form includes does not replace that model. */
  function loadModel(name, text) {
    modelFiles = mergeModelFiles(modelFiles, [[name, text]]);
    modes.select("mujoco");
    if (findFileText(getIncludedFiles(), name) === undefined)
      replaceText(getElement("mjcf"), findRootText(modelFiles) ?? text);
  }

  function loadRequest({ scene, instruction, cost_program, solver, ...otherFields }) {
    const { simulator, mjcf, includes, task, seed, ...otherSceneFields } = scene;
    const includedFiles = Object.entries(includes ?? {}).map(([path, text]) => [path, `${text}`]);
    modelFiles = mergeModelFiles(modelFiles, includedFiles);
    modes.select(task === undefined ? "mujoco" : "metaworld");
    if (task !== undefined)
      [getElement("metaworld-task").value, getElement("scene-seed").value] = [task, seed ?? 0];
    // In a file, `mjcf` can also be a path. The field then stays empty until that file is opened.
    const modelText = `${mjcf}`.includes("<") ? mjcf : findFileText(modelFiles, `${mjcf}`);
    if (task === undefined) replaceText(getElement("mjcf"), modelText ?? "");
    if (Object.keys(otherSceneFields).length) otherFields.scene = otherSceneFields;
    replaceText(getElement("motion-instruction"), instruction ?? "");
    const isListed = [...getElement("solver").options].some(({ value }) => value === solver);
    getElement("solver").value = isListed ? solver : "";
    if (solver && !isListed) otherFields.solver = solver; // The service accepts it or names the error.
    setJsonField("other-fields", otherFields);
    setJsonField("cost-program", cost_program);
  }

  return {
    getSubmitLabel: () => "Solve",
    getState: () => modelFiles,
    setState: (state) => (modelFiles = state),

    loadFile({ name, body, mjcf }) {
      if (mjcf) loadModel(name, mjcf);
      else if (body.scene) loadRequest(body);
      else setJsonField("cost-program", body.cost_program);
    },

    createJob(isSubmitted) {
      const baseJob = { planTitle: "Stages", render: (result) => showTrajectory(result, editProgram) };
      if (modes.current === "mujoco" && !getText("mjcf"))
        return { ...baseJob, hint: "Open or paste an MJCF model." };
      if (!isSubmitted) return { ...baseJob, hint: "Press Solve to find a trajectory and verify it." };
      const otherFields = getOtherFields();
      const body = {
        instruction: getText("motion-instruction") || undefined,
        cost_program: parseJsonField("cost-program", "cost_program"),
        solver: getElement("solver").value || undefined,
        ...otherFields,
        scene: { ...buildScene(modes.current, getIncludedFiles()), ...otherFields?.scene },
        include_steps: true,
      };
      const execute = async (request, signal) => {
        const response = await sendRequest(request, signal);
        const { data } = response;
        return {
          responses: [response],
          stages: { program: data, solver: { source: data.solver } },
          verdict: data.verdict,
          verifiedText: "A replay in a fresh simulator meets the goal, also after 20 idle steps.",
          // Without symbolic goals, the replay checks the scene's own goal, whatever the instruction says.
          uncheckedText:
            body.instruction &&
            !data.plan &&
            "Only the task's goal is verified, not that the motion follows your instruction.",
          interpretation: body.instruction && data.plan ? { goals: data.goals ?? [] } : undefined,
          trajectoryResponse: data,
        };
      };
      return { ...baseJob, request: { path: "v1/trajectories", body }, execute };
    },
  };
}
