// The editable plan. A row's `data-step` is its last committed text; a new row has none.

import { getElement, setChildren, createElement, splitLines, scrollIntoContainer } from "../dom.js";
import { createIcon } from "../icons.js";

const list = getElement("steps");
let listeners;
let committedPlan = [];

const getTextarea = (row) => row.querySelector("textarea");
const getStepRows = () => [...list.children].filter((row) => row.dataset.step);

// A single toolbar follows the selection, so the number of tab stops is independent of the plan length.
const createToolButton = (name, label, action) =>
  createElement(
    "button",
    { class: "text-button", "aria-label": label, title: label, onclick: () => action(toolbar.closest("li")) },
    createIcon(name),
  );
const toolbar = createElement(
  "span",
  { class: "toolbar" },
  createToolButton("up", "Move up", (row) => moveRow(row, -1)),
  createToolButton("down", "Move down", (row) => moveRow(row, 1)),
  createToolButton("plus", "Insert a step below", insertRowAfter),
  createToolButton("cross", "Remove this step", removeRow),
);

function createRow(text) {
  const textarea = createElement(
    "textarea",
    { rows: 1, spellcheck: "false", autocapitalize: "off", tabindex: -1 },
    text,
  );
  return createElement("li", { "data-step": text }, createElement("span", { class: "number" }), textarea);
}

/** Show `plan` as editable rows. Undefined clears the editor. */
export function showSteps(plan) {
  committedPlan = plan ?? [];
  setChildren(list, committedPlan.map(createRow));
  renumberRows();
  getElement("add-step").hidden = getElement("steps-help").hidden = !plan;
  getElement("plan-body").scrollTop = 0;
}

/** Return the steps as currently typed, whether or not they are committed. */
export const getTypedSteps = () => [...list.children].flatMap((row) => splitLines(getTextarea(row).value));

function renumberRows() {
  [...list.children].forEach((row, index) => {
    row.firstChild.textContent = index + 1;
    getTextarea(row).setAttribute("aria-label", `Step ${index + 1}`);
  });
}

/** Mark each row as executed, failed or skipped according to `storyboard`. */
export function markSteps(storyboard) {
  const { step, reason } = storyboard?.verdict ?? {};
  getElement("step-reason")?.remove();
  getStepRows().forEach((row, index) => {
    const textarea = getTextarea(row);
    row.dataset.status = index === step ? "fails" : index < storyboard?.changes.length ? "runs" : "skipped";
    textarea.setAttribute("aria-invalid", index === step);
    textarea.removeAttribute("aria-describedby");
    if (index !== step) return;
    row.append(createElement("p", { class: "reason", id: "step-reason" }, reason));
    textarea.setAttribute("aria-describedby", "step-reason");
  });
}

/** Select the step at `index`. With -1, none is selected and the first row is the tab stop. */
export function selectStep(index) {
  const rows = getStepRows();
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  list.querySelector("textarea[tabindex='0']")?.setAttribute("tabindex", -1);
  if (rows.length) getTextarea(rows[index] ?? rows[0]).tabIndex = 0;
  if (!rows[index]) return toolbar.remove();
  rows[index].setAttribute("aria-current", "step");
  if (toolbar.parentNode !== rows[index]) getTextarea(rows[index]).after(toolbar);
  scrollIntoContainer(rows[index], getElement("plan-body"), 8);
}

/** Apply typed text: several lines become several steps, and empty rows are removed. */
function commitEdits(editedRow, isMove = false) {
  const position = [...list.children].indexOf(editedRow);
  for (const row of [...list.children]) {
    const textarea = getTextarea(row);
    const [first, ...rest] = splitLines(textarea.value);
    if (first === undefined) row.remove();
    else if (textarea.value !== row.dataset.step) {
      row.dataset.step = textarea.value = first;
      row.after(...rest.map(createRow));
    }
  }
  renumberRows();
  const plan = getStepRows().map((row) => row.dataset.step);
  if (JSON.stringify(plan) === JSON.stringify(committedPlan)) return;
  listeners.onEdit((committedPlan = plan), position, isMove);
}

function moveRow(row, direction) {
  const neighbour = direction < 0 ? row.previousSibling : row.nextSibling;
  if (!neighbour) return;
  // Moving the neighbour instead of `row` preserves the focus.
  if (direction < 0) row.after(neighbour);
  else row.before(neighbour);
  commitEdits(row, true);
}

function insertRowAfter(row) {
  const emptyRow = createRow("");
  list.insertBefore(emptyRow, row?.nextSibling ?? null);
  renumberRows();
  getTextarea(emptyRow).focus();
}

function removeRow(row) {
  const neighbour = row.nextSibling ?? row.previousSibling;
  (neighbour ? getTextarea(neighbour) : getElement("add-step")).focus();
  row.remove();
  commitEdits(neighbour);
}

function handleKeyDown(event) {
  const { target: textarea, key } = event;
  if (!textarea.matches("textarea") || event.isComposing || event.shiftKey) return;
  const row = textarea.closest("li");
  const direction = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (direction && event.altKey) moveRow(row, direction);
  else if (direction)
    (direction < 0 ? row.previousSibling : row.nextSibling)?.querySelector("textarea").focus();
  else if (key === "Enter" || key === "Escape") {
    if (key === "Escape") textarea.value = row.dataset.step;
    if (textarea.value.trim()) commitEdits(row);
    else removeRow(row);
  } else return;
  event.preventDefault();
}

/** Attach listeners: `onSelect(index)` and `onEdit(plan, index, isMove)`. */
export function initStepEditor(stepListeners) {
  listeners = stepListeners;
  const handleSelection = ({ target }) => {
    const index = getStepRows().indexOf(target.closest("li"));
    if (index >= 0 && !target.closest(".toolbar")) listeners.onSelect(index);
  };
  list.addEventListener("focusin", handleSelection);
  list.addEventListener("click", handleSelection);
  list.addEventListener("keydown", handleKeyDown);
  list.addEventListener("focusout", ({ target }) => {
    const row = target.closest("li");
    const isModified = target.matches("textarea") && (!target.value || target.value !== row.dataset.step);
    // Deferred, because a row cannot be removed during its focusout event.
    if (isModified)
      setTimeout(() => row.isConnected && document.activeElement !== target && commitEdits(row));
  });
  getElement("add-step").addEventListener("click", () => insertRowAfter(list.lastChild));
}
