// The Scene tab: a scene with an instruction, goals, or action names.

import { getElement, createElement, splitLines } from "../dom.js";
import { ApiError, sendRequest } from "../api-client.js";
import { createUserPlanRef } from "./user-plan.js";
import { createModeSelector } from "./mode-selector.js";
import { isTyped, replaceText } from "./typed-text.js";
import { mergeInterpretation } from "../interpretation.js";

const CONSTRAINT_FIELDS = ["must_do", "avoid", "skills"];
const LIST_FIELDS = ["goals", "actions", ...CONSTRAINT_FIELDS];
const REQUEST_FIELDS = [
  "world",
  "scene",
  "instruction",
  "plan",
  "changes",
  "export",
  "deadline_s",
  "ordered_goals",
  ...LIST_FIELDS,
];
const EXAMPLE_LABELS = { virtualhome: "VirtualHome: a small house", behavior: "BEHAVIOR: a kitchen" };

const joinLines = (text) => text.replace(/\s*\n\s*/g, " ");
const hasEmbeddedGoals = (scene) => typeof scene === "string" && /\(\s*:goal/i.test(scene);

/** Return the tab's controller. */
export function createSceneTab({ examples, runJob, updateSubmitLabel }) {
  const picker = getElement("scene");
  const modes = createModeSelector("scene", updateSubmitLabel);
  const bodies = [];
  const userPlan = createUserPlanRef();
  let selectedInterpretation; // It applies to the next job only, and never enters the form.

  function addScene(label, body) {
    bodies.push(body);
    picker.append(createElement("option", { value: `${picker.length}` }, label));
  }

  function selectScene(index) {
    const body = bodies[(picker.selectedIndex = index)];
    const instructionInput = getElement("instruction");
    // A typed instruction carries over to a scene that has none.
    if (body.instruction || !isTyped(instructionInput)) replaceText(instructionInput, body.instruction ?? "");
    setListFields(body);
    userPlan.plan = body.plan;
    const hasGoals =
      body.goals || body.ordered_goals?.length || body.must_do || body.plan || hasEmbeddedGoals(body.scene);
    modes.select(
      body.instruction ? "instruction" : hasGoals ? "goals" : body.actions ? "actions" : "instruction",
    );
  }

  function setListFields(body) {
    for (const name of LIST_FIELDS) {
      replaceText(getElement(name), (body[name] ?? []).map(joinLines).join("\n"));
    }
    const stages = (body.ordered_goals ?? []).map((stage) => stage.map(joinLines).join("; "));
    replaceText(getElement("ordered_goals"), stages.join("\n"));
    getElement("constraints").open = ["ordered_goals", ...CONSTRAINT_FIELDS].some(
      (name) => body[name]?.length,
    );
  }

  function readListFields(names) {
    const entries = names.map((name) => [name, splitLines(getElement(name).value)]);
    return Object.fromEntries(entries.filter(([, list]) => list.length));
  }

  function readGoalFields() {
    const stages = splitLines(getElement("ordered_goals").value).map((line) =>
      splitLines(line.replaceAll(";", "\n")),
    );
    return {
      ...readListFields(["goals", ...CONSTRAINT_FIELDS]),
      ...(stages.length > 0 && { ordered_goals: stages }),
    };
  }

  function createJob() {
    const { world, scene, deadline_s } = bodies[picker.selectedIndex];
    const sceneFields = { world, deadline_s, scene };
    if (modes.current === "actions") {
      const { actions } = readListFields(["actions"]);
      if (!actions) return { hint: "Type the name of an action." };
      return { request: { path: "v1/transitions", body: { world, actions } }, execute: fetchOperators };
    }
    const fetchStoryboard = scene && createStoryboardFetcher(sceneFields);
    const instruction = getElement("instruction").value.trim();
    if (selectedInterpretation) {
      const interpretation = selectedInterpretation;
      selectedInterpretation = undefined;
      const body = {
        world,
        ...mergeInterpretation(readListFields(CONSTRAINT_FIELDS), interpretation),
        ...sceneFields,
      };
      return {
        request: { path: "v1/actions", body },
        fetchStoryboard,
        execute: planFromGoals,
        interpretation,
      };
    }
    if (modes.current === "instruction") {
      if (!instruction) return { fetchStoryboard, hint: "Type an instruction for this scene." };
      const request = {
        path: "v1/plan",
        body: { world, instruction, ...readListFields(CONSTRAINT_FIELDS), ...sceneFields },
      };
      const { plan } = userPlan;
      return { request, fetchStoryboard, execute: (_, signal) => planFromInstruction(request, plan, signal) };
    }
    const body = { world, ...readGoalFields(), ...sceneFields };
    if (userPlan.plan)
      return {
        request: createVerifyRequestBuilder(body)(userPlan.plan),
        fetchStoryboard,
        execute: useUserPlan,
      };
    if (!(body.goals || body.ordered_goals || body.must_do || hasEmbeddedGoals(scene)))
      return { fetchStoryboard, hint: "Type a goal for this scene." };
    return { request: { path: "v1/actions", body }, fetchStoryboard, execute: planFromGoals };
  }

  for (const [world, label] of Object.entries(EXAMPLE_LABELS)) {
    const { plan, actions, transitions } = examples[world];
    addScene(label, { ...actions, ...transitions, ...plan });
  }
  selectScene(0);
  picker.addEventListener("change", () => {
    selectScene(picker.selectedIndex);
    runJob();
  });

  return {
    createJob,
    getSubmitLabel: () => (modes.current === "actions" ? "Get operators" : "Plan"),
    loadFile({ name, body, isPlan }) {
      const hasInstruction = modes.current === "instruction" && getElement("instruction").value.trim();
      // A saved response also has the goals that its plan is for.
      if (isPlan && hasInstruction && Object.keys(body).length === 1) return void (userPlan.plan = body.plan);
      if (isPlan) {
        const { world, scene, deadline_s = null } = bodies[picker.selectedIndex];
        body = { world, scene, deadline_s, ...readGoalFields(), ...body };
      }
      validateRequestFields(name, body);
      addScene(name, body);
      selectScene(bodies.length - 1);
    },
    applySuggestion({ instruction, ...interpretation }) {
      if (instruction) replaceText(getElement("instruction"), instruction);
      else selectedInterpretation = interpretation;
    },
    getState() {
      const scenes = bodies.map((body, index) => [picker.options[index].text, body]);
      return { openedScenes: scenes.slice(Object.keys(EXAMPLE_LABELS).length), plan: userPlan.plan };
    },
    setState({ openedScenes, plan }) {
      for (const [label, body] of openedScenes) addScene(label, body);
      userPlan.plan = plan;
    },
  };
}

/** Throw ApiError for a field of `body` that the form cannot represent. */
function validateRequestFields(name, body) {
  const isList = (value) => Array.isArray(value) && value.every((entry) => typeof entry === "string");
  for (const [field, value] of Object.entries(body)) {
    let cause;
    if (!REQUEST_FIELDS.includes(field))
      cause = `is no field of a request; choose from ${REQUEST_FIELDS.join(", ")}`;
    else if ([...LIST_FIELDS, "plan"].includes(field) && value !== null && !isList(value))
      cause = "must be a list of texts";
    else if (field === "ordered_goals" && value !== null && !(Array.isArray(value) && value.every(isList)))
      cause = "must be a list of lists of texts";
    else if (field === "skills" && value?.length === 0) cause = "is empty, so the robot could do nothing";
    if (cause) throw new ApiError({ code: "file", detail: `${name}: ${field} ${cause}` });
  }
}

const createVerifyRequestBuilder = (body) => (plan) => ({
  path: "v1/verify",
  body: { world: body.world, plan, ...body },
});

const createStoryboardFetcher = (body) => async (plan, signal) =>
  (await sendRequest({ path: "playground/scene", body: { ...body, plan } }, signal)).data;

const createEditHandlers = (body) => ({
  fetchStoryboard: createStoryboardFetcher(body),
  buildVerifyRequest: createVerifyRequestBuilder(body),
});

/** `userPlan`, if given, replaces the plan of the response. */
async function planFromInstruction(request, userPlan, signal) {
  const response = await sendRequest(request, signal);
  const { goals, ordered_goals, must_do, avoid, subgoals, plan, stages } = response.data;
  const { instruction, ...rest } = request.body;
  const body = { world: rest.world, goals, ordered_goals, ...rest, must_do, avoid };
  return {
    responses: [response],
    stages,
    avoid,
    subgoals,
    plan,
    interpretation: response.data,
    ...createEditHandlers(body),
    ...(userPlan && {
      plan: userPlan,
      stages: { ...stages, actions: { source: "you" } },
      request: createVerifyRequestBuilder(body)(userPlan),
    }),
  };
}

async function planFromGoals(request, signal) {
  const requests = [request, { ...request, path: "v1/subgoals" }];
  const [actions, subgoals] = await Promise.allSettled(
    requests.map((stageRequest) => sendRequest(stageRequest, signal)),
  );
  if (actions.reason) throw actions.reason;
  return {
    responses: [subgoals.value, actions.value].filter(Boolean),
    stages: { ...(subgoals.value && { subgoals: subgoals.value.data }), actions: actions.value.data },
    error: subgoals.reason,
    avoid: request.body.avoid,
    subgoals: subgoals.value?.data.subgoals,
    plan: actions.value.data.plan,
    ...createEditHandlers(request.body),
  };
}

async function useUserPlan(request) {
  const { plan, ...body } = request.body;
  return { stages: { actions: { source: "you" } }, avoid: body.avoid, plan, ...createEditHandlers(body) };
}

async function fetchOperators(request, signal) {
  const response = await sendRequest(request, signal);
  const { data } = response;
  const notes = { "No operator is known for": data.unknown };
  return {
    responses: [response],
    stages: { transitions: data },
    verdict: data.verdict,
    operators: data.operators,
    notes,
  };
}
