// The request panel: a copyable snippet of the request that produced the result.

import { getElement, formatCount, setChildren, createElement } from "../dom.js";
import { SNIPPET_FORMATTERS } from "./snippets.js";

const [HEAD_LINE_COUNT, TAIL_LINE_COUNT] = [11, 4];
const snippetElement = getElement("snippet");
const copyButton = getElement("copy");
let request;

const formatSnippet = () =>
  SNIPPET_FORMATTERS[getElement("language").querySelector(":checked").value](request);

/** Show `newRequest` as a snippet, truncated for display. Undefined disables the Copy button. */
export function showRequest(newRequest) {
  request = newRequest;
  copyButton.disabled = !request;
  copyButton.lastChild.textContent = "Copy";
  if (!request)
    return setChildren(
      snippetElement,
      createElement("small", {}, "No public endpoint was called for this result."),
    );
  const lines = formatSnippet()
    .trimEnd()
    .split("\n")
    .map((line) => (line.length > 300 ? `${line.slice(0, 300)}…` : line));
  const omittedCount = lines.length - HEAD_LINE_COUNT - TAIL_LINE_COUNT;
  if (omittedCount < 2) return setChildren(snippetElement, lines.join("\n"));
  const omissionNote = createElement(
    "small",
    {},
    `\n    … ${formatCount(omittedCount, "more line")}, which Copy includes\n`,
  );
  setChildren(
    snippetElement,
    lines.slice(0, HEAD_LINE_COUNT).join("\n"),
    omissionNote,
    lines.slice(-TAIL_LINE_COUNT).join("\n"),
  );
}

getElement("language").addEventListener("change", () => showRequest(request));
copyButton.addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(formatSnippet());
    copyButton.lastChild.textContent = "Copied";
  } catch {
    // The clipboard API is unavailable outside a secure context.
    getSelection().selectAllChildren(setChildren(snippetElement, formatSnippet()));
    copyButton.lastChild.textContent = "Press Ctrl+C";
  }
});
