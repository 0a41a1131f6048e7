// The API key dialog.

import { getElement } from "./dom.js";
import { hasApiKey, setApiKey } from "./api-client.js";

const dialog = getElement("key-dialog");
const keyInput = getElement("key");

/** Open the dialog. `wasRejected` is true after a 401 response. */
export function promptForKey(wasRejected) {
  const rejectionMessage = hasApiKey()
    ? "The service does not accept that key."
    : "This service needs a key.";
  getElement("key-reason").textContent = wasRejected
    ? rejectionMessage
    : "Needed only if the service was started with keys.";
  if (!dialog.open) dialog.showModal();
}

/** Attach the dialog's listeners. `retry` is called after a key is entered. */
export function initKeyDialog(retry) {
  getElement("key-button").addEventListener("click", () => promptForKey(false));
  getElement("key-cancel").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => (keyInput.value = ""));
  getElement("key-form").addEventListener("submit", (event) => {
    event.preventDefault();
    setApiKey(keyInput.value);
    getElement("key-button").toggleAttribute("data-set", hasApiKey());
    dialog.close();
    retry();
  });
}
