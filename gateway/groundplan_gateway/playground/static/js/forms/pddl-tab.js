// The PDDL tab: a domain with a problem or a description, or traces from which the domain is learned.

import { getElement } from "../dom.js";
import { sendRequest } from "../api-client.js";
import { formatJson } from "../views/snippets.js";
import { createEditor } from "./editor.js";
import { createUserPlanRef } from "./user-plan.js";
import { createModeSelector } from "./mode-selector.js";
import { getExtraFields, setExtraFields } from "./extra-fields.js";
import { replaceText } from "./typed-text.js";
import { mergeInterpretation } from "../interpretation.js";

const WORLD = "pddl";
const EXAMPLE_PARTS = ["instruction", "problem"];

/** Return the tab's controller. */
export function createPddlTab({ examples, updateSubmitLabel }) {
  const editors = Object.fromEntries(
    ["domain", "problem", "traces"].map((name) => [name, createEditor(getElement(name))]),
  );
  const modes = createModeSelector("pddl", updateSubmitLabel);
  const userPlan = createUserPlanRef();
  let traceFields = {};
  let selectedInterpretation; // It applies to the next job only.
  let needsLearnedDomain = false; // True for a problem file that was opened right after traces.

  function loadFile({ body: { world, ...body }, isPlan }) {
    if (isPlan) {
      userPlan.plan = body.plan;
      return modes.select("problem");
    }
    if (body.traces) {
      editors.traces.text = formatJson(body);
      return modes.select("traces");
    }
    const { domain, problem, instruction, example, search, plan, changes, export: _, ...rest } = body;
    needsLearnedDomain = !domain && Boolean(problem) && modes.current === "traces";
    if (domain) editors.domain.text = domain;
    if (problem || rest.scene) editors.problem.text = problem ?? "";
    if (instruction) replaceText(getElement("description"), instruction);
    // An example is valid only for the domain that it was written for.
    if (world || domain || needsLearnedDomain)
      for (const part of EXAMPLE_PARTS) replaceText(getElement(`example-${part}`), example?.[part] ?? "");
    getElement("optimal-search").checked = search === "best";
    userPlan.plan = plan;
    setExtraFields(rest);
    modes.select(instruction && !problem ? "description" : "problem");
  }

  const getCommonFields = () => ({ world: WORLD, ...getExtraFields(), domain: editors.domain.text });
  const getProblemFields = () => ({ ...getCommonFields(), problem: editors.problem.text || undefined });
  const buildLearnRequest = () => ({ path: "v1/transitions", body: { world: WORLD, ...traceFields } });

  function createJob() {
    if (modes.current === "traces") return { request: buildLearnRequest(), execute: learnDomain };
    const search = getElement("optimal-search").checked ? "best" : undefined;
    if (selectedInterpretation) {
      const interpretation = selectedInterpretation;
      selectedInterpretation = undefined;
      const body = { ...mergeInterpretation(getCommonFields(), interpretation), search };
      return {
        request: { path: "v1/actions", body },
        execute: planFromProblem,
        interpretation,
        goals: interpretation.goals,
      };
    }
    if (modes.current === "description") {
      const [instruction, problem] = EXAMPLE_PARTS.map((part) => getElement(`example-${part}`).value);
      const example = instruction || problem ? { instruction, problem } : undefined;
      const body = {
        world: WORLD,
        instruction: getElement("description").value,
        search,
        ...getCommonFields(),
        example,
      };
      return { request: { path: "v1/plan", body }, execute: planFromDescription };
    }
    const problemFields = getProblemFields();
    const { plan } = userPlan;
    if (!plan)
      return {
        request: { path: "v1/actions", body: { world: WORLD, search, ...problemFields } },
        execute: planFromProblem,
      };
    const editHandlers = createEditHandlers(problemFields);
    return {
      ...editHandlers,
      request: editHandlers.buildVerifyRequest(plan),
      plan,
      stages: { actions: { source: "you" } },
    };
  }

  async function prepare(signal) {
    if (modes.current !== "traces" && !needsLearnedDomain) return;
    const upload = new Blob([editors.traces.text]);
    traceFields = (await sendRequest({ path: "playground/traces?name=traces", upload }, signal)).data;
    if (!needsLearnedDomain) return;
    editors.domain.text = (await sendRequest(buildLearnRequest(), signal)).data.domain;
    needsLearnedDomain = false;
  }

  const { transitions = {}, plan, actions } = examples[WORLD] ?? {};
  for (const body of [transitions, { ...plan, ...actions }]) loadFile({ body });
  getElement("domain").addEventListener("input", () => {
    needsLearnedDomain = false;
    // The demo's example would mislead a model in any other domain.
    for (const part of EXAMPLE_PARTS) {
      const field = getElement(`example-${part}`);
      if (field.value === plan?.example[part]) field.value = "";
    }
  });

  return {
    prepare,
    createJob,
    loadFile,
    getProblemFields,
    getState: () => ({ extraFields: getExtraFields(), plan: userPlan.plan }),
    setState(state) {
      setExtraFields(state.extraFields);
      userPlan.plan = state.plan;
    },
    applySuggestion({ domain, instruction, ...interpretation }) {
      if (domain) return loadFile({ body: { domain } });
      if (instruction) return replaceText(getElement("description"), instruction);
      selectedInterpretation = interpretation;
    },
    getSubmitLabel: () => (modes.current === "traces" ? "Learn the domain" : "Plan"),

    locateError({ field, line } = {}) {
      for (const [name, editor] of Object.entries(editors))
        editor.markLine(name === field ? line : undefined);
      if (!line || !Object.hasOwn(editors, field)) return undefined;
      return { label: `Go to line ${line} of the ${field}`, navigate: () => editors[field].goToLine(line) };
    },
  };
}

function createEditHandlers(problemFields) {
  const buildVerifyRequest = (plan) => ({
    path: "v1/verify",
    body: { world: WORLD, plan, changes: true, ...problemFields },
  });

  /** An unparsable step counts as a failed step, so that the preceding steps are still shown. */
  async function fetchStoryboard(plan, signal) {
    try {
      return (await sendRequest({ ...buildVerifyRequest(plan), path: "playground/verify" }, signal)).data;
    } catch (error) {
      const [prefix, index] = /^plan\[(\d+)\](?:: )?/.exec(error.message) ?? [];
      if (!prefix) throw error;
      const storyboard = await fetchStoryboard(plan.slice(0, Number(index)), signal);
      const verdict = {
        status: "rejected",
        step: Number(index),
        reason: error.message.slice(prefix.length),
      };
      return storyboard.changes.length < verdict.step ? storyboard : { ...storyboard, verdict };
    }
  }

  return { fetchStoryboard, buildVerifyRequest };
}

async function planFromProblem(request, signal) {
  const response = await sendRequest(request, signal);
  const { search, ...problemFields } = request.body;
  const { plan, optimal } = response.data;
  return {
    responses: [response],
    stages: { actions: response.data },
    plan,
    optimal,
    orderedGoals: problemFields.ordered_goals,
    ...createEditHandlers(problemFields),
  };
}

async function planFromDescription(request, signal) {
  const { instruction, example, search, ...commonFields } = request.body;
  const formatProblemText = (problem) => problem && { "The problem that the model wrote": problem };
  try {
    const response = await sendRequest(request, signal);
    const { stages, goals, ordered_goals, must_do, avoid, plan, optimal, problem, notice } = response.data;
    const goalFields = problem ? { problem } : { goals, ordered_goals, must_do, avoid };
    const explanations = { texts: formatProblemText(problem), notes: { Unchecked: notice && [notice] } };
    return {
      responses: [response],
      stages,
      goals,
      plan,
      optimal,
      ...explanations,
      interpretation: response.data,
      orderedGoals: ordered_goals,
      ...createEditHandlers({ ...commonFields, ...goalFields }),
    };
  } catch (error) {
    return { error, texts: formatProblemText(error.details?.problem) };
  }
}

async function learnDomain(request, signal) {
  const response = await sendRequest(request, signal);
  const { verdict, domain, uncertain = {}, unexplained, unknown } = response.data;
  const uncertainPreconditions = Object.entries(uncertain).flatMap(([action, facts]) =>
    facts.map((fact) => `${action}: ${fact}`),
  );
  const notes = {
    "Preconditions that no failed attempt shows to be needed": uncertainPreconditions,
    "Failed attempts that these operators would allow": unexplained,
    "Never seen to succeed": unknown,
  };
  const followUp = { label: "Plan with this domain", domain };
  return {
    responses: [response],
    stages: { transitions: response.data },
    verdict,
    operators: domain,
    notes,
    followUp,
  };
}
