// The charts of a trajectory: projections of its keypoints, and plots of its costs over time.
// Each function returns an `element`, and `showStep`, which moves its markers to a step.

import { createElement, createSvgElement } from "../dom.js";

const [WIDTH, HEIGHT, MARGIN] = [300, 200, 22];
const MIN_EXTENT_M = 0.2;
const SCALE_BAR_M = 0.1;
const LABEL_HEIGHT = 15;
const MAX_PLOTS = 12;
const AXIS_NAMES = "xyz";

const formatNumber = (value) => `${Number(value.toPrecision(3))}`;
const getRange = (values) => [
  values.reduce((a, b) => Math.min(a, b)),
  values.reduce((a, b) => Math.max(a, b)),
];

function createSvgText(text, attributes) {
  const element = createSvgElement("text", attributes);
  element.textContent = text;
  return element;
}

/** Return the size of the bounding box of the keypoints `names` in `steps`, and its centre, for each axis. */
export function measureBounds(steps, names) {
  return [0, 1, 2].map((axis) => {
    const [min, max] = getRange(steps.flatMap(({ keypoints }) => names.map((name) => keypoints[name][axis])));
    return { extent: Math.max(max - min, MIN_EXTENT_M), centre: (min + max) / 2 };
  });
}

/** Draw the keypoints `names` of `steps` in the plane of the two `axes`, with one scale for both. */
export function createProjection(title, steps, names, axes) {
  const [horizontal, vertical] = axes.map((axis) => measureBounds(steps, names)[axis]);
  const scale = Math.min((WIDTH - 2 * MARGIN) / horizontal.extent, (HEIGHT - 2 * MARGIN) / vertical.extent);
  const projectPoint = (position) => [
    WIDTH / 2 + scale * (position[axes[0]] - horizontal.centre),
    HEIGHT / 2 - scale * (position[axes[1]] - vertical.centre),
  ];
  const svg = createSvgElement("svg", {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    role: "img",
    "aria-label": title,
  });
  svg.append(
    createSvgElement("path", { d: `M6 ${HEIGHT - 6}h${scale * SCALE_BAR_M}` }),
    createSvgText(`${100 * SCALE_BAR_M} cm`, { x: 6, y: HEIGHT - 10 }),
  );
  const tracks = names.map((name, index) => {
    const points = steps.map(({ keypoints }) => projectPoint(keypoints[name]));
    const group = createSvgElement("g", { "data-keypoint": name, "data-colour": index % 5 });
    const trail = createSvgElement("polyline", {});
    const marker = createSvgElement("circle", { r: index ? 4 : 6 });
    const label = createSvgText(name, {});
    group.append(
      createSvgElement("polyline", { class: "route", points: points.join(" ") }),
      trail,
      marker,
      label,
    );
    svg.append(group);
    return { points, trail, marker, label };
  });

  function showStep(stepIndex) {
    const labelPositions = [];
    for (const { points, trail, marker, label } of tracks) {
      const [x, y] = points[stepIndex];
      const side = x > WIDTH / 2 ? -1 : 1;
      let labelY = y - 6;
      const overlapsLabel = ([otherX, otherY]) =>
        Math.abs(otherX - x) < 70 && Math.abs(otherY - labelY) < LABEL_HEIGHT;
      while (labelPositions.some(overlapsLabel)) labelY += y > HEIGHT / 2 ? -LABEL_HEIGHT : LABEL_HEIGHT;
      labelPositions.push([x, labelY]);
      trail.setAttribute("points", points.slice(0, stepIndex + 1).join(" "));
      marker.setAttribute("cx", x);
      marker.setAttribute("cy", y);
      label.setAttribute("x", x + 9 * side);
      label.setAttribute("y", labelY);
      label.setAttribute("text-anchor", side > 0 ? "start" : "end");
    }
  }

  const caption = `${title}: ${AXIS_NAMES[axes[0]]} right, ${AXIS_NAMES[axes[1]]} up`;
  return { element: createElement("figure", {}, createElement("h3", {}, caption), svg), showStep };
}

/** `values` is undefined at the steps whose stage lacks the term. `boundaries` are the steps that start a stage. */
function createPlot(name, values, boundaries) {
  const [min, max] = getRange([0, ...values.filter(Number.isFinite)]);
  const segments = values.map((value, index) => {
    if (value === undefined) return "";
    const isConnected = values[index - 1] !== undefined;
    return `${isConnected ? "L" : "M"}${index} ${(max - value) / (max - min || 1)}h0`;
  });
  const range = `${formatNumber(min)} to ${formatNumber(max)}`;
  const plot = createSvgElement("svg", {
    viewBox: `0 -0.1 ${values.length - 1} 1.2`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${name} ranges from ${range}`,
  });
  const cursor = createSvgElement("path", { class: "cursor" });
  plot.append(
    createSvgElement("path", { class: "boundary", d: boundaries.map((index) => `M${index} -1v3`).join("") }),
    createSvgElement("path", { d: segments.join("") }),
    cursor,
  );
  const label = createElement("code");
  return {
    element: createElement(
      "li",
      {},
      createElement("span", {}, label, createElement("small", {}, range)),
      plot,
    ),
    showStep(stepIndex) {
      const value = values[stepIndex];
      label.textContent = value === undefined ? name : `${name} = ${formatNumber(value)}`;
      cursor.setAttribute("d", `M${stepIndex} -1v3`);
    },
  };
}

/** Plot each named cost of `steps`, and the violation of their subgoals. `boundaries` are the stages' first steps. */
export function createCostPlots(steps, boundaries) {
  const costsByStep = steps.map(({ costs }) => new Map(Object.entries(costs)));
  const names = [...new Set(costsByStep.flatMap((costs) => [...costs.keys()]))];
  const series = [
    ["subgoal violation", steps.map((step) => step.subgoal_violation)],
    ...names.slice(0, MAX_PLOTS).map((name) => [name, costsByStep.map((costs) => costs.get(name))]),
  ];
  const plots = series.map(([name, values]) => createPlot(name, values, boundaries));
  const suffix = names.length > MAX_PLOTS ? `: the first ${MAX_PLOTS} of ${names.length}` : "";
  return {
    element: createElement(
      "div",
      {},
      createElement("h3", {}, `Weighted costs over time${suffix}`),
      createElement(
        "ul",
        { id: "costs" },
        plots.map(({ element }) => element),
      ),
    ),
    showStep: (stepIndex) => plots.forEach((plot) => plot.showStep(stepIndex)),
  };
}
