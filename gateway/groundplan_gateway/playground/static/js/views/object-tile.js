// One object in the scene view: a labelled box, with supported objects above it and contained objects inside.

import { createElement } from "../dom.js";
import { createIcon } from "../icons.js";

const DEFAULT_STATES = new Set(["off", "closed", "clean", "plugged in"]);

/** Return a label with the id de-emphasized. A negative id is synthetic, and is omitted. */
export function createNameLabel(name, { kind }) {
  const [prefix, suffix] = name.startsWith(kind) ? [kind, name.slice(kind.length)] : [name, ""];
  return createElement(
    "bdi",
    { class: "name" },
    prefix,
    !suffix.startsWith(".-") && createElement("small", {}, suffix),
  );
}

/** All state labels share one grid cell and only one is visible, so the tile's size is constant. */
function createStateLabels(view, views, isRelevant) {
  const isVarying = (state) => views.some(({ states }) => !states?.includes(state));
  const isNotable = (state) =>
    isVarying(state) || !DEFAULT_STATES.has(state) || (isRelevant && state === "closed");
  const formatStates = ({ states = [] }) => states.filter(isNotable).join(", ");
  const labels = [...new Set(views.map(formatStates))].filter(Boolean);
  const spans = labels.map((text) =>
    createElement("span", { "data-inactive": text !== formatStates(view) }, text),
  );
  return spans.length > 0 && createElement("span", { class: "states" }, spans);
}

/** Return an object's tile. `flags` become data attributes; a `placeholder` tile only reserves a slot. */
export function createTile({ name, view, views, flags, on = [], inside = [], note }) {
  const states = view.states ?? [];
  const attributes = Object.entries({
    ...flags,
    closed: states.includes("closed"),
    powered: states.includes("on"),
  });
  return createElement(
    "div",
    {
      class: flags.placeholder ? "object placeholder" : "object",
      "data-name": !flags.placeholder && name,
      "aria-hidden": flags.placeholder && "true",
      ...Object.fromEntries(attributes.map(([flag, isSet]) => [`data-${flag}`, isSet])),
    },
    on.length > 0 && createElement("div", { class: "on-top", role: "group", "aria-label": `On ${name}` }, on),
    createElement(
      "div",
      { class: "box" },
      createElement(
        "div",
        { class: "label", title: [name, ...states].join("\n") },
        createIcon(view.form),
        createNameLabel(name, view),
        createStateLabels(view, views, flags.relevant),
        note && createElement("small", {}, note),
      ),
      inside.length > 0 &&
        createElement("div", { class: "contents", role: "group", "aria-label": `In ${name}` }, inside),
    ),
  );
}
