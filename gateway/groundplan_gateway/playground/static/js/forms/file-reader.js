// Reads a file. The server identifies and parses text files, with the same readers as the CLI.

import { ApiError, sendRequest } from "../api-client.js";
import { isImage, readImage } from "./images.js";

const MAX_MIB = 64;
const SINGLE_VALUE_FIELDS = [
  [undefined, "plan"],
  ["pddl", "domain"],
  ["pddl", "problem"],
  ["trajectory", "scene"],
  ["trajectory", "cost_program"],
];

/**
 * Return `{tab, ...}` for each of `files`: the argument for that tab's `loadFile`. A plan file has no `tab`.
 * Prompt and answer files are merged into one entry, and so are trace files. A file follows those that it depends on.
 * Throws ApiError.
 */
export async function readFiles(files) {
  const sortedFiles = files.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const parsedFiles = await Promise.all(sortedFiles.map(readFile));
  const promptFiles = parsedFiles.filter(({ tab }) => tab === "prompt");
  const traceFiles = parsedFiles.filter(({ body }) => body?.traces);
  const getRank = ({ tab, mjcf }) => (mjcf ? 0 : tab ? 1 : 2);
  const otherFiles = parsedFiles
    .filter(({ tab, body }) => tab !== "prompt" && !body?.traces)
    .sort((a, b) => getRank(a) - getRank(b));
  rejectConflictingFiles(otherFiles);
  return [
    promptFiles.length > 0 && mergePromptFiles(promptFiles),
    traceFiles.length > 1 ? mergeTraceFiles(traceFiles) : traceFiles[0],
    ...otherFiles,
  ].filter(Boolean);
}

/** Throw ApiError if two of `files` would fill the same form field, since the first would be lost. */
function rejectConflictingFiles(files) {
  for (const [tab, field] of SINGLE_VALUE_FIELDS) {
    const [first, second] = files.filter((file) => file.tab === tab && file.body?.[field]);
    if (!second) continue;
    const detail = `${first.name} and ${second.name} each have a ${field}; open only one of them`;
    throw new ApiError({ code: "file", detail });
  }
}

/** A flat log of steps becomes one entry of `traces`, so that it does not continue the previous file's log. */
function mergeTraceFiles(files) {
  const bodies = files.map(({ body }) => body);
  const body = Object.assign({}, ...bodies);
  body.traces = bodies.flatMap(({ traces }) => (traces[0]?.action ? [traces] : traces));
  for (const field of ["objects", "types"].filter((name) => body[name])) {
    const values = bodies.flatMap((fields) => fields[field] ?? []);
    body[field] = Array.isArray(body[field]) ? values : Object.assign({}, ...values);
  }
  return { ...files[0], body };
}

function mergePromptFiles(files) {
  const merged = Object.assign({}, ...files);
  for (const column of ["prompts", "answers"].filter((name) => merged[name]))
    merged[column] = files.flatMap(
      (file) => file[column]?.map((row) => ({ ...row, fileName: file.name })) ?? [],
    );
  merged.name = files
    .filter((file) => file.prompts || !merged.prompts)
    .map(({ name }) => name)
    .join(", ");
  return merged;
}

async function readFile(file) {
  let upload;
  try {
    if (await isImage(file)) return { tab: "camera", image: await readImage(file) };
    if (file.size > MAX_MIB * 2 ** 20) throw new Error(`the limit is ${MAX_MIB} MiB`);
    upload = await file.arrayBuffer();
  } catch (error) {
    throw new ApiError({ code: "file", detail: `${file.name}: ${error.message}` });
  }
  try {
    return (await sendRequest({ path: `playground/file?name=${encodeURIComponent(file.name)}`, upload }))
      .data;
  } catch (requestError) {
    if (requestError.details?.code !== "invalid_request") throw requestError;
    throw new ApiError({ code: "file", detail: requestError.message });
  }
}
