// Playback controls, and the state changes of the current step.

import { getElement, setChildren, createElement } from "../dom.js";
import { createIcon } from "../icons.js";

const [DEFAULT_STEP_MS, MIN_FRAME_MS] = [900, 40];
const MAX_UNFILTERED_FACTS = 4;
const slider = getElement("position");
let timer;
let stepDurationMs = DEFAULT_STEP_MS;

/** Set the playback time of one step to `ms`. */
export const setStepDuration = (ms = DEFAULT_STEP_MS) => (stepDurationMs = ms);
const getStepsPerFrame = () => Math.ceil(MIN_FRAME_MS / stepDurationMs);

/** Return the argument names of `atom`, such as `ON(cup, table)`. */
export const parseArguments = (atom) => atom.match(/\((.*)\)/)?.[1].split(/[\s,]+/) ?? [];

function setPlaying(newTimer) {
  clearInterval(timer);
  timer = newTimer;
  setChildren(getElement("play"), createIcon(timer ? "pause" : "play")).setAttribute(
    "aria-label",
    timer ? "Pause" : "Play",
  );
}

/** Stop automatic playback. */
export const stopPlaying = () => setPlaying(undefined);

/** Attach the controls' listeners, which call `seekToStep` with a step count. */
export function initPlayer(seekToStep) {
  const stopAndSeek = (position) => {
    stopPlaying();
    seekToStep(position);
  };
  const advanceStep = () => {
    seekToStep(slider.valueAsNumber + getStepsPerFrame());
    if (slider.value === slider.max || getElement("changes").querySelector(".reason")) stopPlaying();
  };
  slider.addEventListener("input", () => stopAndSeek(slider.valueAsNumber));
  getElement("back").addEventListener("click", () => stopAndSeek(slider.valueAsNumber - 1));
  getElement("forward").addEventListener("click", () => stopAndSeek(slider.valueAsNumber + 1));
  getElement("play").addEventListener("click", () => {
    if (timer) return stopPlaying();
    setPlaying(setInterval(advanceStep, stepDurationMs * getStepsPerFrame()));
    if (slider.value === slider.max || getElement("changes").querySelector(".reason")) seekToStep(0);
    else advanceStep();
  });
  addEventListener("keydown", (event) => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const isHandledElsewhere =
      event.target.closest("input, textarea, select, pre, dialog, [role=tab]") ||
      event.altKey ||
      event.metaKey;
    if (direction && !isHandledElsewhere) stopAndSeek(slider.valueAsNumber + direction);
  });
}

/** Return an element for each `[tag, fact]` pair; `tag` is "ins" or "del". */
export const createFactChips = (facts) => facts.map(([tag, fact]) => createElement(tag, {}, fact));

/** Set the slider and the counter to `position` of `length`. */
export function showLength(position, length) {
  slider.max = length;
  slider.value = position;
  getElement("counter").textContent = `${position} / ${length}`;
}

/** Show step `position` of `plan`, with its changes if there is a `storyboard`. */
export function showPosition(position, plan, storyboard) {
  getElement("player").hidden = !plan;
  showLength(position, plan?.length ?? 0);
  slider.setAttribute("aria-valuetext", position ? `Step ${position}: ${plan[position - 1]}` : "The start");
  const caption = position ? createElement("code", {}, plan[position - 1]) : "At the start";
  setChildren(
    getElement("changes"),
    createElement("h3", {}, caption),
    storyboard && renderEffects(position, storyboard),
  );
}

function renderEffects(position, { changes, verdict, referenced_objects, object_views }) {
  if (position === 0)
    return createElement("small", {}, "Press play, or use ← and →, to see what each step changes.");
  if (position - 1 === verdict.step) return createElement("p", { class: "reason" }, verdict.reason);
  if (position > changes.length) return createElement("small", {}, "This step never runs.");
  const { added, removed } = changes[position - 1];
  const facts = [...added.map((fact) => ["ins", fact]), ...removed.map((fact) => ["del", fact])];
  if (!facts.length) return createElement("small", {}, "This step changes no fact.");
  // A move changes proximity facts of many objects that the plan never uses.
  const referencedNames = new Set(
    referenced_objects?.flatMap((name) => [name, object_views[name]?.place?.[1]]),
  );
  const isRelevantObject = (name) =>
    referencedNames.has(name) || ["robot", "room"].includes(object_views[name]?.form);
  const isRelevantFact = ([, fact]) =>
    !object_views ||
    facts.length <= MAX_UNFILTERED_FACTS ||
    parseArguments(fact).length < 2 ||
    parseArguments(fact).every(isRelevantObject);
  const otherFacts = facts.filter((fact) => !isRelevantFact(fact));
  return [
    createFactChips(facts.filter(isRelevantFact)),
    otherFacts.length > 0 &&
      createElement(
        "details",
        {},
        createElement("summary", {}, `${otherFacts.length} more, about other objects`),
        createFactChips(otherFacts),
      ),
  ];
}
