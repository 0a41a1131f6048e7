// Formats a request as a curl command or a Python program. The API key is read from an environment variable.

import { resolveUrl, hasApiKey } from "../api-client.js";

const KEY_VARIABLE = "GROUNDPLAN_API_KEY";
const MAX_LINE_LENGTH = 110;

// Non-ASCII and control characters are escaped, because a terminal would interpret them on paste.
const formatHex = (code, digits) => code.toString(16).padStart(digits, "0");
const JSON_STYLE = {
  formatString: (text) =>
    JSON.stringify(text).replace(/[^ -~]/g, (unit) => `\\u${formatHex(unit.charCodeAt(0), 4)}`),
  formatScalar: JSON.stringify,
};
const PYTHON_STYLE = {
  formatString: (text) =>
    JSON.stringify(text).replace(/[^ -~]/gu, (character) => {
      const code = character.codePointAt(0);
      return code > 0xffff ? `\\U${formatHex(code, 8)}` : `\\u${formatHex(code, 4)}`;
    }),
  formatScalar: (value) => ({ true: "True", false: "False", null: "None" })[value] ?? JSON.stringify(value),
};

const getDefinedEntries = (object) => Object.entries(object).filter(([, value]) => value !== undefined);

/** Return `value` as readable JSON. */
export const formatJson = (value) =>
  formatLiteral(value, { formatString: JSON.stringify, formatScalar: JSON.stringify, depth: 4 });

/** A short or deeply nested collection takes one line; any other takes one line per entry. */
function formatLiteral(value, style, indent = "") {
  if (typeof value === "string") return style.formatString(value);
  if (value === null || typeof value !== "object") return style.formatScalar(value);
  const innerIndent = `${indent}  `;
  const [open, close, entries] = Array.isArray(value)
    ? ["[", "]", value.map((entry) => formatLiteral(entry, style, innerIndent))]
    : [
        "{",
        "}",
        getDefinedEntries(value).map(
          ([key, entry]) => `${style.formatString(key)}: ${formatLiteral(entry, style, innerIndent)}`,
        ),
      ];
  const line = open + entries.join(", ") + close;
  if (line.length <= MAX_LINE_LENGTH || indent.length >= 2 * (style.depth ?? 3)) return line;
  return `${open}\n${entries.map((entry) => innerIndent + entry).join(",\n")}\n${indent}${close}`;
}

const quoteShellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The body is passed on standard input, because a scene can exceed the argument size limit. */
function formatCurl({ path, body, skipsCache }) {
  const words = [
    `curl -sS --fail-with-body ${quoteShellWord(resolveUrl(path))}`,
    hasApiKey() && `-H "Authorization: Bearer $${KEY_VARIABLE}"`,
    skipsCache && "-H 'Cache-Control: no-store'",
    body &&
      `-H 'Content-Type: application/json' --data-binary @- <<'JSON'\n${formatLiteral(body, JSON_STYLE)}\nJSON`,
  ];
  return `${words.filter(Boolean).join(" \\\n  ")}\n`;
}

function formatPythonValue(value) {
  if (typeof value !== "string" || !value.includes("\n"))
    return formatLiteral(value, PYTHON_STYLE, "  ").replace(/^ +/gm, (spaces) => spaces.slice(2).repeat(2));
  return `(\n${value
    .split(/(?<=\n)/)
    .map((line) => `    ${PYTHON_STYLE.formatString(line)}\n`)
    .join("")})`;
}

function formatPythonCall({ path, body }) {
  const { messages, model, ...rest } = body;
  const fields = getDefinedEntries(messages ? { prompt: messages[0].content, ...rest } : rest);
  const method = messages ? "answer" : path.split("/").at(-1);
  // Multiline arguments come last, so that the short ones stay visible.
  const formattedFields = fields.map(([name, value]) => [name, formatPythonValue(value)]);
  const isMultiline = ([, text]) => text.includes("\n");
  return [
    `${method}(`,
    ...formattedFields
      .sort((a, b) => isMultiline(a) - isMultiline(b))
      .map(([name, text]) => `    ${name}=${text.replaceAll("\n", "\n    ")},`),
    ")",
  ].join("\n");
}

/** A request without a body provides its client call as `python`. */
function formatPython(request) {
  const baseUrl = PYTHON_STYLE.formatString(resolveUrl(".").replace(/\/$/, ""));
  return [
    hasApiKey() ? "import os\n\nfrom groundplan import Client\n" : "from groundplan import Client\n",
    `client = Client(${baseUrl}${hasApiKey() ? `, api_key=os.environ["${KEY_VARIABLE}"]` : ""})`,
    `answer = client.${request.python ?? formatPythonCall(request)}`,
    "print(answer.model_dump_json(indent=2, exclude_unset=True))\n",
  ].join("\n");
}

/** For each language, the function that formats a request. */
export const SNIPPET_FORMATTERS = { curl: formatCurl, python: formatPython };
