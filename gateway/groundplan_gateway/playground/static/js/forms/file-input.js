// File input by drag and drop, by paste, and by the Open buttons.

import { getElement } from "../dom.js";

/** Call `onFiles` with the array of files of each drop, paste or selection. */
export function initFileInput(onFiles) {
  const picker = getElement("file");
  const overlay = getElement("drop-overlay");
  for (const button of document.querySelectorAll("[data-opens-file]")) {
    button.addEventListener("click", () => picker.click());
  }
  picker.addEventListener("change", () => {
    onFiles([...picker.files]);
    picker.value = ""; // Without a reset, selecting the same file again fires no event.
  });

  addEventListener("paste", (event) => {
    const { files, types } = event.clipboardData;
    // Office applications put an image of the copied text on the clipboard, in addition to the text.
    const isTyping = types.includes("text/plain") && event.target.matches?.("input, textarea");
    if (!files.length || isTyping) return;
    event.preventDefault();
    onFiles([...files]);
  });

  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    overlay.hidden = false;
  });
  overlay.addEventListener("dragleave", () => (overlay.hidden = true));
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    overlay.hidden = true;
    onFiles([...event.dataTransfer.files]);
  });
}
