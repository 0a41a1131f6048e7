// SVG line icons with a 16 by 16 view box.

import { createSvgElement } from "./dom.js";

const PATHS = {
  back: "M10 3 5 8l5 5",
  check: "m3.5 8.5 3 3 6-7",
  container: "M3.5 2h9v12h-9zM3.5 7h9M6 4.5h.01M6 9.5v1.5",
  copy: "M6 6h7.5v7.5H6zM10 3.5v-1H2.5V10h1",
  cross: "m4 4 8 8M12 4l-8 8",
  device: "M8 2v6M4.7 4.2a5 5 0 1 0 6.6 0",
  down: "M8 3v10M4 9l4 4 4-4",
  fixture: "M3 3h10v10H3z",
  forward: "m6 3 5 5-5 5",
  item: "M8 2 13.5 5v6L8 14l-5.5-3V5zM2.5 5 8 8l5.5-3M8 8v6",
  key: "M7 9a2.8 2.8 0 1 0-4 4 2.8 2.8 0 0 0 4-4zm0 0 6.5-6.5M11 5l2 2",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  play: "M5 3v10l8-5z",
  plus: "M8 3v10M3 8h10",
  robot: "M3 5.5h10V13H3zM8 5.5V2.5M6 8.5v1M10 8.5v1M1 8.5v2M15 8.5v2",
  seat: "M4.5 2v12M4.5 9.5H12V14",
  structure: "M2 4h12v8H2zM2 8h12M8 4v4M5 8v4M11 8v4",
  surface: "M1.5 5.5h13M3.5 5.5V13M12.5 5.5V13",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z",
  undo: "M5.5 3 2.5 6l3 3M2.5 6H10a3.5 3.5 0 0 1 0 7H7",
  up: "M8 13V3M4 7l4-4 4 4",
  upload: "M8 10V2.5M5 5.5l3-3 3 3M2.5 10v3.5h11V10",
};

/** Return the SVG element of the icon `name`. */
export function createIcon(name) {
  const svg = createSvgElement("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" });
  svg.append(createSvgElement("path", { d: PATHS[name] }));
  return svg;
}
