// Lists the fields of an opened PDDL request that have no form control, such as `avoid`. Each can be removed.

import { createElement, getElement, setChildren } from "../dom.js";
import { createIcon } from "../icons.js";

const PREVIEW_LENGTH = 80;
const list = getElement("extra-fields");

/** Return the listed fields as an object. */
export const getExtraFields = () =>
  Object.fromEntries(
    Array.from(list.querySelectorAll("input"), (input) => [input.dataset.field, JSON.parse(input.value)]),
  );

/** Replace the list with the entries of `fields`. */
export const setExtraFields = (fields) => setChildren(list, Object.entries(fields).map(createRow));

function createRow([name, value]) {
  const json = JSON.stringify(value);
  const removeRow = () => {
    row.remove();
    list.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const row = createElement(
    "li",
    { class: "row" },
    createElement("input", { type: "hidden", "data-field": name, value: json }),
    createElement(
      "span",
      {},
      "Also sent: ",
      createElement("code", {}, `${name}: ${json.slice(0, PREVIEW_LENGTH)}`),
    ),
    createElement(
      "button",
      { type: "button", class: "text-button", "aria-label": `Remove ${name}`, onclick: removeRow },
      createIcon("cross"),
    ),
  );
  return row;
}
