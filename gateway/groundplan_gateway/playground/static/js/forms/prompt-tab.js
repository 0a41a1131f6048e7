// The Benchmark prompt tab: the service answers a prompt, or validates the answer of the user's model.

import { getElement, formatCount, setChildren, createElement } from "../dom.js";
import { ApiError, sendRequest } from "../api-client.js";
import { replaceText } from "./typed-text.js";

const [TITLE_BATCH_SIZE, MAX_TITLE_COUNT] = [25, 1000];

/** Return the tab's controller. */
export function createPromptTab({ runJob, updateSubmitLabel }) {
  const [picker, promptInput, outputInput] = ["prompts", "prompt", "output"].map(getElement);
  let prompts = [];
  let promptSource = "";

  function setPrompts(rows, sourceLabel) {
    prompts = rows;
    promptSource = sourceLabel;
    const hasSeveralFiles = rows.some(({ fileName }) => fileName !== rows[0].fileName);
    const createOption = ({ identifier, title, fileName }, index) =>
      createElement(
        "option",
        { value: `${index}` },
        [identifier, title, hasSeveralFiles && fileName].filter(Boolean).join(" · "),
      );
    const selectedIndex = Math.max(picker.selectedIndex, 0);
    setChildren(picker, rows.map(createOption)).selectedIndex = selectedIndex;
    getElement("prompts-source").textContent = `${formatCount(rows.length, "prompt")} ${sourceLabel}`;
  }

  /** Titles are optional, so a failed request leaves the remaining prompts with their identifiers only. */
  async function fetchTitles(rows) {
    for (let start = 0; start < Math.min(rows.length, MAX_TITLE_COUNT); start += TITLE_BATCH_SIZE) {
      const batch = rows.slice(start, start + TITLE_BATCH_SIZE);
      const body = { prompts: batch.map(({ text }) => text) };
      const response = await sendRequest({ path: "playground/prompt-titles", body }).catch(() => undefined);
      if (!response || prompts !== rows) return;
      batch.forEach((row, index) => (row.title = response.data[index]));
      setPrompts(rows, promptSource);
    }
  }

  /** Identifiers repeat across modules, so the nth answer with an identifier belongs to the nth such prompt. */
  function assignAnswers(answers) {
    const answersById = Map.groupBy(answers, ({ identifier }) => identifier);
    for (const row of prompts) row.answer = answersById.get(row.identifier)?.shift()?.text;
  }

  function selectPrompt(index) {
    const { answer = "", text } = prompts[(picker.selectedIndex = index)];
    replaceText(promptInput, text);
    promptInput.scrollTop = 0;
    setOutput(answer);
  }

  function setOutput(text) {
    replaceText(outputInput, text);
    getElement("user-answer").open = text !== "";
    updateSubmitLabel();
  }

  picker.addEventListener("change", () => {
    selectPrompt(picker.selectedIndex);
    runJob();
  });
  outputInput.addEventListener("input", updateSubmitLabel);

  return {
    getSubmitLabel: () => (outputInput.value.trim() ? "Check" : "Answer"),

    getState: () => (prompts.length ? { prompts, promptSource } : undefined),
    setState: (state) => setPrompts(state.prompts, state.promptSource),

    async prepare(signal) {
      if (prompts.length || promptInput.value) return;
      const { data } = await sendRequest({ path: "playground/example-prompts" }, signal);
      if (!data.length || prompts.length || promptInput.value) return;
      setPrompts(
        data.map((row) => ({ identifier: row.identifier, text: row.llm_prompt })),
        "to try",
      );
      selectPrompt(0);
    },

    loadFile(file) {
      if (file.prompts) {
        setPrompts(file.prompts, `from ${file.name}`);
        if (prompts.length > 1) fetchTitles(prompts);
      }
      assignAnswers(file.answers ?? []);
      if ("leave_one_out" in file) getElement("leave-one-out").checked = file.leave_one_out;
      const answeredIndex = prompts.findIndex(({ answer }) => answer !== undefined);
      if (!file.prompts && answeredIndex < 0) {
        throw new ApiError({
          code: "file",
          detail: `${file.name}: it holds answers; open the file of their prompts first`,
        });
      }
      selectPrompt(Math.max(answeredIndex, 0));
    },

    createJob() {
      const prompt = promptInput.value;
      if (!prompt.trim()) return { hint: "Paste a prompt, or drop a file of them." };
      const userOutput = outputInput.value;
      if (userOutput.trim())
        return { execute: (_, signal) => parseAnswer(prompt, userOutput, { source: "your model" }, signal) };
      const body = { model: "groundplan", messages: [{ role: "user", content: prompt }] };
      if (getElement("leave-one-out").checked) body.leave_one_out = true;
      return { request: { path: "v1/chat/completions", body }, execute: requestAnswer };
    },
  };
}

async function requestAnswer(request, signal) {
  const response = await sendRequest(request, signal);
  const { groundplan: metadata, choices } = response.data;
  const text = choices[0].message.content;
  const answerFields = {
    responses: [{ ...response, data: metadata }],
    texts: { "In the benchmark's format": text },
  };
  try {
    return {
      ...answerFields,
      ...(await parseAnswer(request.body.messages[0].content, text, metadata, signal)),
    };
  } catch (error) {
    return { ...answerFields, stages: { answer: metadata }, verdict: metadata.verdict, error };
  }
}

/** `provenance` has the answer's `source`, and optionally the `verdict` of the stage that produced it. */
async function parseAnswer(prompt, answerText, provenance, signal) {
  const { data } = await sendRequest(
    { path: "playground/answer", body: { prompt, output: answerText } },
    signal,
  );
  const { module, title, instruction, goals, must_do, subgoals, plan, operators } = data;
  // The service's own plan keeps its verdict if it needs a verb that the prompt offers and the scorer lacks.
  const planVerdict = (provenance.verdict && data.repaired_verdict) ?? data.verdict;
  const verdict =
    module === "subgoals" || module === "actions" ? planVerdict : (provenance.verdict ?? data.verdict);
  const notes = {
    "Not defined": data.unknown,
    "Tolerated here, but not by the official scorer": data.repairs,
    "Missing, compared with groundplan's own answer": data.missing,
    "Extra, compared with groundplan's own answer": data.extra,
  };
  const commonFields = {
    stages: { [module]: { source: provenance.source, verdict } },
    verdict,
    notes,
    isScorerVerdict: module === "actions" || Boolean(data.repairs),
    differenceCount:
      data.missing && !provenance.verdict ? data.missing.length + data.extra.length : undefined,
  };
  if (module === "transitions") return { ...commonFields, operators };
  const fetchStoryboard = async (steps, signal) =>
    (await sendRequest({ path: "playground/prompt", body: { prompt, plan: steps } }, signal)).data;
  const task = [...new Set([title, instruction])].filter(Boolean).join(": ");
  if (module === "goals") {
    return {
      ...commonFields,
      fetchStoryboard,
      task,
      goals: [...goals, ...must_do],
      hint: "A goal prompt asks for no plan.",
    };
  }
  return {
    ...commonFields,
    fetchStoryboard,
    task,
    subgoals,
    plan,
    planTitle: subgoals && "Plan for these subgoals",
  };
}
