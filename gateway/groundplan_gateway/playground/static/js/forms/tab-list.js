// The ARIA tab list. Arrow keys move the selection.

import { getElement } from "../dom.js";

const buttons = [...getElement("tabs").children];

/** Mark the tab `name` as selected, and show its form. */
export function selectTab(name) {
  document.body.dataset.tab = name;
  for (const button of buttons) {
    const isSelected = button.dataset.tab === name;
    button.setAttribute("aria-selected", isSelected);
    button.tabIndex = isSelected ? 0 : -1;
    getElement(button.getAttribute("aria-controls")).hidden = !isSelected;
  }
}

/** Call `onSelect` with a tab's name when the user selects it. */
export function initTabList(onSelect) {
  buttons.forEach((button, index) => {
    button.addEventListener("click", () => onSelect(button.dataset.tab));
    button.addEventListener("keydown", (event) => {
      const target = { ArrowLeft: index - 1, ArrowRight: (index + 1) % buttons.length, Home: 0, End: -1 }[
        event.key
      ];
      if (target === undefined) return;
      event.preventDefault();
      buttons.at(target).focus();
      buttons.at(target).click();
    });
  });
}
