// Download buttons for the shown plan, one for each export format of its world.

import { sendRequest } from "../api-client.js";
import { createElement, getElement, setChildren } from "../dom.js";
import { showError } from "./error-notice.js";
import { getTypedSteps } from "./step-editor.js";

const FORMATS = {
  behaviortree: { label: "Behavior tree", fileName: "plan.xml" },
  plansys2: { label: "PlanSys2", fileName: "plan.plansys2.txt" },
  virtualhome_script: { label: "Unity script", fileName: "plan.script.txt" },
};
let formatsByWorld;
let shownRequest;

const describeFormat = (format) => FORMATS[format] ?? { label: format, fileName: `plan.${format}.txt` };

async function downloadExport(verifyRequest, format) {
  try {
    // The click can come before the validation of an edit ends. The server rejects an invalid plan.
    const body = { ...verifyRequest.body, plan: getTypedSteps(), export_format: format };
    const { data } = await sendRequest({ path: "playground/export", body });
    const href = URL.createObjectURL(new Blob([data.export]));
    createElement("a", { href, download: describeFormat(format).fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    showError(error);
    getElement("notice").scrollIntoView({ block: "nearest" });
  }
}

/** Offer the exports of the plan in `verifyRequest`. Undefined removes the buttons. */
export async function showExports(verifyRequest) {
  shownRequest = verifyRequest;
  if (verifyRequest)
    formatsByWorld ??= (await sendRequest({ path: "playground/capabilities" }).catch(() => undefined))?.data
      .export_formats;
  if (shownRequest !== verifyRequest) return;
  const createButton = (format) =>
    createElement(
      "button",
      { onclick: () => downloadExport(verifyRequest, format) },
      describeFormat(format).label,
    );
  const buttons = formatsByWorld?.[verifyRequest?.body.world]?.map(createButton) ?? [];
  setChildren(getElement("exports"), buttons.length > 0 && [createElement("small", {}, "Download"), buttons]);
}
