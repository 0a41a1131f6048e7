// Shows a vision answer as text, and draws a point or box on the last frame.

import { getElement, formatCount, createEmptyState, setChildren, createElement } from "../dom.js";

const formatPercent = (fraction) => `${100 * fraction}%`;
const formatCoordinates = (fractions) => `[${fractions.map((fraction) => fraction.toFixed(3)).join(", ")}]`;
const ANSWER_FORMATTERS = {
  yes_no: (isYes) => (isYes ? "Yes" : "No"),
  metres: (metres) => `${metres} m`,
  progress: (fraction) => `${Math.round(100 * fraction)}%`,
  point: formatCoordinates,
  box: formatCoordinates,
};

/** Return a canvas that shows an image from `readImage`. */
export function createImageCanvas({ name, bitmap }) {
  const canvas = createElement("canvas", {
    width: bitmap.width,
    height: bitmap.height,
    role: "img",
    "aria-label": name,
  });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  return canvas;
}

function createAnnotation({ type, answer }) {
  if (type !== "point" && type !== "box") return undefined;
  const [left, top, right, bottom] = answer;
  const annotation = createElement("i", { id: "annotation", "data-type": type });
  Object.assign(annotation.style, { left: formatPercent(left), top: formatPercent(top) });
  if (type === "box")
    Object.assign(annotation.style, {
      width: formatPercent(right - left),
      height: formatPercent(bottom - top),
    });
  return annotation;
}

function renderAnswer({ type, answer, reason }) {
  return [
    createElement("h3", {}, type === "yes_no" ? "Yes or no" : type[0].toUpperCase() + type.slice(1)),
    createElement(
      "p",
      { id: "vision-answer", "data-type": type },
      (ANSWER_FORMATTERS[type] ?? String)(answer),
    ),
    type === "progress" && createElement("progress", { value: answer, max: 1, "aria-label": "Progress" }),
    Array.isArray(answer) &&
      createElement("small", {}, "Fractions of the width and the height, from the top left corner."),
    createElement("h3", {}, "Reason"),
    reason
      ? createElement("p", { id: "answer-reason" }, reason)
      : createElement("small", {}, "The model gave none."),
  ];
}

/** Show a result's `visionAnswer`, if any, with the last of `frames`. */
export function showVisionAnswer({ visionAnswer }, frames, depth) {
  if (visionAnswer) setChildren(getElement("notes"), renderAnswer(visionAnswer));
  getElement("viewer-title").textContent = "Camera";
  getElement("viewer-summary").textContent =
    formatCount(frames.length, "frame") + (depth ? " and a depth map" : "");
  const lastFrame = frames.at(-1);
  if (!lastFrame)
    return void setChildren(getElement("viewer-body"), createEmptyState("The last frame appears here."));
  const figure = createElement(
    "figure",
    { id: "frame" },
    createImageCanvas(lastFrame),
    visionAnswer && createAnnotation(visionAnswer),
  );
  figure.style.setProperty("--aspect-ratio", lastFrame.bitmap.width / lastFrame.bitmap.height);
  setChildren(getElement("viewer-body"), createElement("div", { class: "frame-container" }, figure));
}
