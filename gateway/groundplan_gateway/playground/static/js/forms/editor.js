// A text area with line numbers and an error line marker.

import { setChildren, createElement } from "../dom.js";
import { replaceText } from "./typed-text.js";

/** Wrap `textarea` in an editor, and return its `text` property, `markLine` and `goToLine`. */
export function createEditor(textarea) {
  const gutter = createElement("div", { class: "gutter", "aria-hidden": "true" });
  const container = createElement("div", { class: "editor" }, gutter);
  textarea.replaceWith(container);
  container.append(textarea);
  Object.assign(textarea, { wrap: "off", spellcheck: false, autocapitalize: "off" });

  function markLine(line) {
    // Two extra lines keep the numbers aligned when the text area has a horizontal scrollbar.
    const numbers = textarea.value
      .split("\n")
      .map((_, index) => `${index + 1}\n`)
      .concat("\n\n");
    const markedIndex = line ? line - 1 : numbers.length;
    setChildren(
      gutter,
      numbers.slice(0, markedIndex).join(""),
      line && createElement("mark", {}, numbers[markedIndex]),
      numbers.slice(markedIndex + 1).join(""),
    );
    textarea.setAttribute("aria-invalid", Boolean(line));
    textarea.style.setProperty("--line-number", line ?? 0);
    if (line)
      textarea.scrollTop =
        (line - 0.5) * parseFloat(getComputedStyle(textarea).lineHeight) - textarea.clientHeight / 2;
    gutter.scrollTop = textarea.scrollTop;
  }

  for (const event of ["input", "restore"]) textarea.addEventListener(event, () => markLine());
  textarea.addEventListener("scroll", () => (gutter.scrollTop = textarea.scrollTop));
  markLine();

  return {
    markLine,
    get text() {
      return textarea.value;
    },
    set text(text) {
      replaceText(textarea, text);
      textarea.scrollTop = 0;
      markLine();
    },
    goToLine(line) {
      const start = textarea.value.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, 0);
      textarea.setSelectionRange(start, start);
      textarea.focus();
      markLine(line);
    },
  };
}
