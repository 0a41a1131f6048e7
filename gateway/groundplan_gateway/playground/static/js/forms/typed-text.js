// Protects typed text: when the page replaces it, it stays available under the form until restored or dismissed.

import { createElement, getElement, setChildren, splitLines } from "../dom.js";
import { createIcon } from "../icons.js";

const PREVIEW_LENGTH = 60;
const PLAN_ID = "plan";
let replacedTexts = [];
let restorePlan;

/** Return whether the user has typed in `field` since the page last set its value. */
export const isTyped = (field) => field.hasAttribute("data-typed") && field.value.trim() !== "";

/** Set the value of `field` to `text`. Typed text that this replaces is offered for restoring. */
export function replaceText(field, text) {
  if (isTyped(field) && field.value !== text)
    addEntry({ id: field.id, formId: field.closest("[role=tabpanel]").id, text: field.value });
  field.removeAttribute("data-typed");
  field.value = text;
}

/** Offer the edited `plan` of the tab `tabName` for restoring. */
export const addReplacedPlan = (tabName, plan) =>
  addEntry({ id: PLAN_ID, formId: `${tabName}-form`, text: plan.join("\n") });

/** Call `listener` with the steps of each plan that the user restores. */
export const initPlanRestore = (listener) => (restorePlan = listener);

function addEntry(entry) {
  const isDifferent = (other) => JSON.stringify(other) !== JSON.stringify(entry);
  setReplacedTexts([...replacedTexts.filter(isDifferent), entry]);
}

function restoreField(field, text) {
  replaceText(field, text);
  field.dispatchEvent(new Event("input", { bubbles: true }));
  field.closest("details")?.setAttribute("open", "");
  field.focus();
}

/** Return the `{id, formId, text}` entries that can be restored. */
export const getReplacedTexts = () => replacedTexts;

/** Show `entries`, in the format of `getReplacedTexts`. */
export function setReplacedTexts(entries) {
  replacedTexts = entries;
  setChildren(getElement("replaced-texts"), entries.map(createRow));
}

function createRow(entry) {
  const dismissEntry = () => setReplacedTexts(replacedTexts.filter((other) => other !== entry));
  const restoreEntry = () => {
    dismissEntry();
    if (entry.id === PLAN_ID) restorePlan(splitLines(entry.text));
    else restoreField(getElement(entry.id), entry.text);
  };
  return createElement(
    "li",
    { class: "row", "data-form": entry.formId },
    createElement(
      "span",
      {},
      `Replaced your ${entry.id.replace(/[-_]/g, " ")}: `,
      createElement("q", {}, entry.text.trim().slice(0, PREVIEW_LENGTH)),
    ),
    createElement("button", { type: "button", "data-restores": entry.id, onclick: restoreEntry }, "Restore"),
    createElement(
      "button",
      { type: "button", class: "text-button", "aria-label": "Dismiss", onclick: dismissEntry },
      createIcon("cross"),
    ),
  );
}

getElement("task-form").addEventListener("input", ({ target }) => {
  if (target.matches("textarea")) target.setAttribute("data-typed", "");
});
