// Reads and restores the values of the form controls, and keeps them in sessionStorage across reloads.

import { getElement } from "../dom.js";

const STORAGE_KEY = "groundplan.playground.v1";

const queryControls = (id) => [
  ...getElement(id).querySelectorAll("textarea, select, input:not([type=file])"),
];
const isToggle = (control) => ["checkbox", "radio"].includes(control.type);
const getControlKey = (control) => control.id || `${control.name}=${control.value}`;
const getControlValue = (control) => (isToggle(control) ? control.checked : control.value);

/** Return a string that changes whenever a control in the form of the tab `name` changes. */
export const getFormSignature = (name) => JSON.stringify(queryControls(`${name}-form`).map(getControlValue));

/** Return the value of every control of the task form. The API key is not part of that form. */
export function getFormValues() {
  const controls = queryControls("task-form").filter((control) => control.id || control.name);
  return Object.fromEntries(
    controls.map((control) => [
      getControlKey(control),
      { value: getControlValue(control), isTyped: control.hasAttribute("data-typed") },
    ]),
  );
}

/** Apply the `values` from `getFormValues`. Each control then receives a `restore` event. */
export function setFormValues(values) {
  for (const control of queryControls("task-form")) {
    const saved = values[getControlKey(control)];
    if (!saved) continue;
    control[isToggle(control) ? "checked" : "value"] = saved.value;
    control.toggleAttribute("data-typed", saved.isTyped);
    if (saved.isTyped && saved.value) control.closest("details")?.setAttribute("open", "");
  }
  for (const control of queryControls("task-form"))
    control.dispatchEvent(new Event("restore", { bubbles: true }));
}

/** Return the state that was saved before the last reload or navigation, or null. */
export function loadSession() {
  try {
    return JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  } catch {
    return null; // Storage is disabled.
  }
}

/** Save the result of `getState` when the page is left. If it exceeds the quota, the browser asks to confirm. */
export function saveSessionOnExit(getState) {
  function saveSession(event) {
    try {
      sessionStorage.removeItem(STORAGE_KEY);
      sessionStorage.setItem(STORAGE_KEY, JSON.stringify(getState()));
    } catch {
      event.preventDefault();
    }
  }
  addEventListener("beforeunload", saveSession);
  // Mobile browsers discard a hidden page without a beforeunload event.
  document.addEventListener("visibilitychange", (event) => document.hidden && saveSession(event));
}
