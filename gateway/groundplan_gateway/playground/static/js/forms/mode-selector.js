// A radio group that shows only the form parts whose `data-mode` includes the selected value.

import { getElement } from "../dom.js";

/** Return the selector of `tab`, with its `current` mode and `select`, which calls `onChange`. */
export function createModeSelector(tab, onChange) {
  const group = getElement(`${tab}-mode`);
  const modes = {
    get current() {
      return group.querySelector(":checked").value;
    },
    select(mode) {
      group.querySelector(`[value=${mode}]`).checked = true;
      for (const part of getElement(`${tab}-form`).querySelectorAll("[data-mode]")) {
        part.hidden = !part.dataset.mode.split(" ").includes(mode);
      }
      onChange();
    },
  };
  for (const event of ["change", "restore"]) group.addEventListener(event, () => modes.select(modes.current));
  return modes;
}
