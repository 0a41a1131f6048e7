// Draws rooms, objects and the robot. An object reserves a slot at each of its locations, so the layout is stable.

import {
  getElement,
  formatCount,
  createEmptyState,
  setChildren,
  createElement,
  scrollIntoContainer,
} from "../dom.js";
import { createIcon } from "../icons.js";
import { parseArguments } from "./player.js";
import { ObjectFilter } from "./object-filter.js";
import { createNameLabel, createTile } from "./object-tile.js";
import { StateHistory, isHeld } from "./state-history.js";

const container = getElement("viewer-body");
const robotPanel = getElement("robot");
const getSlotKey = (...parts) => JSON.stringify(parts);
const MAX_RESERVING_OBJECTS = 6; // With more moving objects, reserved slots would fill the view.
const MOVE_ANIMATION = { duration: 420, easing: "cubic-bezier(.3, .7, .2, 1)" };

/** Return the view's `render` function, `title` and `summary`. Objects in `mentionedFacts` are always drawn. */
export function createSceneView(storyboard, mentionedFacts) {
  const history = new StateHistory(storyboard);
  const filter = new ObjectFilter(
    history,
    [...storyboard.referenced_objects, ...mentionedFacts.flatMap(parseArguments)],
    storyboard.aliases,
  );
  const objectNames = new Set(history.objectNames);
  const movingObjects = history.objectNames.filter(
    (name) => new Set(history.getViews(name).map(({ place }) => `${place}`)).size > 1,
  );
  const reservesFutureSlots = movingObjects.length <= MAX_RESERVING_OBJECTS;
  let previous = {};

  function render(stepCount, failedStep, query) {
    const selection = query === previous.query ? previous.selection : filter.select(query);
    const redrawnNames = Object.keys(storyboard.changes[stepCount - 1]?.object_views ?? {});
    const isChanged = (name) => {
      const [before, after] = [stepCount - 1, stepCount].map((step) => history.getView(name, step));
      return (
        !failedStep &&
        redrawnNames.includes(name) &&
        `${before?.place} ${before?.states}` !== `${after?.place} ${after?.states}`
      );
    };
    const isInFailedStep = (name) =>
      Boolean(failedStep) &&
      parseArguments(failedStep).some(
        (argument) => argument === name || argument === history.getInitialView(name).kind,
      );
    const getFlags = (name) => ({
      relevant: filter.relevant.has(name),
      found: selection.found.has(name),
      changed: isChanged(name),
      failed: isInFailedStep(name),
    });
    const getSlotTiles = assignSlots(
      [...selection.shown].filter((name) => objectNames.has(name)),
      stepCount,
      getFlags,
    );
    const expandArea = (area, index) => {
      filter.expandArea(area);
      previous = {};
      render(stepCount, failedStep, query);
      const roomElement = container.querySelectorAll(".room")[index];
      (roomElement.querySelector("button") ?? roomElement).focus({ preventScroll: true });
      scrollIntoContainer(roomElement, container);
    };

    const before = previous.stepCount !== undefined && previous.stepCount !== stepCount && measurePositions();
    const rooms = selection.areas.map((entry, index) =>
      createRoom(entry, getSlotTiles, () => expandArea(entry.area, index)),
    );
    const scrollTop = container.scrollTop;
    setChildren(
      container,
      query && !selection.found.size && createEmptyState("No object has that name."),
      createElement("div", { class: "rooms" }, rooms),
      selection.hiddenRoomCount > 0 &&
        createEmptyState(
          `${formatCount(selection.hiddenRoomCount, "more room")}. Use Find to see their things.`,
        ),
    );
    setChildren(robotPanel, createRobotPanel(stepCount, getSlotTiles));
    const marker = insertRobotMarker(stepCount, rooms, selection.areas);
    container.scrollTop = scrollTop;
    const focus = (query !== previous.query && container.querySelector("[data-found]")) || (before && marker);
    if (focus) scrollIntoContainer(focus, container, 56);
    if (before) animateMoves(before);
    previous = { stepCount, query, selection };
  }

  /** Return a function that maps a slot, such as ("on", "table.7"), to its tiles. */
  function assignSlots(names, stepCount, getFlags) {
    const slots = new Map();
    const isRooted = (view) => view.place && history.getAncestors(view, stepCount);
    const getLocationKey = (view) =>
      isRooted(view) ? getSlotKey(...view.place) : getSlotKey("area", view.room ?? null);
    for (const name of names) {
      const currentView = history.getView(name, stepCount);
      const restingViews = history
        .getViews(name, reservesFutureSlots ? Infinity : stepCount)
        .filter((view) => !isHeld(view));
      const locations = new Map(restingViews.map((view) => [getLocationKey(view), view]));
      if (currentView) locations.set(getLocationKey(currentView), currentView);
      for (const [key, view] of locations) {
        if (!slots.has(key)) slots.set(key, []);
        slots.get(key).push([name, view, view === currentView]);
      }
    }
    const getSlotTiles = (...slot) =>
      (slots.get(getSlotKey(...slot)) ?? []).map(([name, view, isCurrent]) => {
        const tileOptions = { name, view, views: history.getViews(name) };
        if (!isCurrent) return createTile({ ...tileOptions, flags: { placeholder: true, relevant: true } });
        const note = view.place && !isRooted(view) && view.place.join(" ");
        return createTile({
          ...tileOptions,
          flags: getFlags(name),
          on: getSlotTiles("on", name),
          inside: getSlotTiles("in", name),
          note,
        });
      });
    return getSlotTiles;
  }

  function createRoom({ area, isRelevant, hiddenCount }, getSlotTiles, expandArea) {
    const fallbackTitle = history.rooms.length ? "Room not stated" : "Objects";
    const view = area && history.getInitialView(area);
    return createElement(
      "section",
      { class: "room", "data-room": area, "data-relevant": isRelevant, tabindex: -1 },
      createElement("h3", {}, view ? createNameLabel(area, view) : fallbackTitle),
      createElement(
        "div",
        { class: "room-objects" },
        getSlotTiles("area", area),
        hiddenCount > 0 &&
          createElement("button", { class: "show-more", onclick: expandArea }, `${hiddenCount} more`),
      ),
    );
  }

  function createRobotPanel(stepCount, getSlotTiles) {
    const robot = history.getView(history.robot, stepCount);
    const statusParts = [
      ...(robot.states ?? []),
      robot.place?.join(" "),
      robot.room && `in ${history.getInitialView(robot.room).kind}`,
    ];
    const createHolder = (label, ...tiles) =>
      createElement(
        "div",
        { class: "hand", "data-hand": label, role: "group", "aria-label": label },
        createElement("small", {}, label),
        tiles,
      );
    const worn = [...getSlotTiles("on", history.robot), ...getSlotTiles("in", history.robot)];
    return [
      createElement("span", { class: "robot-icon" }, createIcon("robot")),
      createElement(
        "div",
        { class: "robot-label" },
        createNameLabel(history.robot, robot),
        createElement("small", {}, statusParts.filter(Boolean).join(", ")),
      ),
      ["left hand", "right hand"].map((hand) => createHolder(hand, getSlotTiles(hand, history.robot))),
      worn.length > 0 && createHolder("wears", worn),
    ];
  }

  function insertRobotMarker(stepCount, rooms, areas) {
    const anchorName = history.getRobotAnchor(stepCount);
    const roomName = history.getView(history.robot, stepCount).room ?? null;
    const anchorTile = [...container.querySelectorAll("[data-name]")].find(
      ({ dataset }) => dataset.name === anchorName,
    );
    const anchor =
      anchorTile?.lastChild ?? rooms[areas.findIndex(({ area }) => area === roomName)]?.firstChild;
    return anchor?.appendChild(
      createElement(
        "span",
        { class: "robot-icon", id: "robot-marker", role: "img", "aria-label": "The robot is here" },
        createIcon("robot"),
      ),
    );
  }

  const count = formatCount(history.objectNames.length, "object");
  return {
    render,
    title: "Scene",
    summary: history.rooms.length ? `${count} in ${formatCount(history.rooms.length, "room")}` : count,
  };
}

const queryAnimatedElements = () =>
  getElement("viewer").querySelectorAll("[data-name][data-relevant], #robot-marker");
const getAnimationKey = (element) => element.dataset.name ?? null;
const measurePositions = () =>
  new Map(
    Array.from(queryAnimatedElements(), (element) => [
      getAnimationKey(element),
      element.getBoundingClientRect(),
    ]),
  );

/** Animate the robot and changed objects from their positions `before` the step. */
function animateMoves(before) {
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  const after = measurePositions();
  for (const element of getElement("viewer").querySelectorAll("[data-changed], #robot-marker")) {
    const [from, to] = [before, after].map((locations) => locations.get(getAnimationKey(element)));
    if (from && to)
      element.animate({ translate: [`${from.x - to.x}px ${from.y - to.y}px`, "0 0"] }, MOVE_ANIMATION);
  }
}
