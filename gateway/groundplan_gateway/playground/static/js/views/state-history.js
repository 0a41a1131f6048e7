// The view of each object after any number of steps.

// Recorded scenes contain parent cycles. An object nested deeper than this is drawn as a root.
const MAX_DEPTH = 8;

/** Return whether the object with `view` is in a hand. */
export const isHeld = (view) => view?.place?.[0].endsWith("hand") ?? false;

/** Indexes the object views of a storyboard by name and step. */
export class StateHistory {
  #viewsByName = new Map();

  constructor({ object_views, changes }) {
    this.changes = changes;
    [object_views, ...changes.map((change) => change.object_views)].forEach((redrawn, stepCount) => {
      for (const [name, view] of Object.entries(redrawn)) {
        if (!this.#viewsByName.has(name)) this.#viewsByName.set(name, []);
        this.#viewsByName.get(name).push([stepCount, view]);
      }
    });
    const names = [...this.#viewsByName.keys()];
    this.robot = names.find((name) => this.getInitialView(name).form === "robot");
    this.rooms = names.filter((name) => this.getInitialView(name).form === "room");
    this.objectNames = names.filter((name) => !["room", "robot"].includes(this.getInitialView(name).form));
  }

  /** Return the views of `name` within the first `stepCount` steps. */
  getViews(name, stepCount = Infinity) {
    return (this.#viewsByName.get(name) ?? [])
      .filter(([startStep]) => startStep <= stepCount)
      .flatMap(([, view]) => view ?? []);
  }

  getInitialView(name) {
    return this.#viewsByName.get(name)?.[0][1];
  }

  getView(name, stepCount) {
    return this.#viewsByName.get(name)?.findLast(([startStep]) => startStep <= stepCount)?.[1];
  }

  /** Return the names of the parent chain of `view`, or null if it exceeds MAX_DEPTH. */
  getAncestors(view, stepCount) {
    const chain = [];
    while (view?.place) {
      if (chain.push(view.place[1]) > MAX_DEPTH) return null;
      view = chain.at(-1) === this.robot ? undefined : this.getView(chain.at(-1), stepCount);
    }
    return chain;
  }

  /** Return the room of the root ancestor of `view`. */
  getArea(view, stepCount) {
    const root = this.getAncestors(view, stepCount)?.at(-1);
    return (root ? this.getView(root, stepCount) : view)?.room ?? null;
  }

  /** Return the robot's seat, or else the last object that it acted on and is still near. */
  getRobotAnchor(stepCount) {
    const robot = this.getView(this.robot, stepCount);
    if (robot.place) return robot.place[1];
    for (let step = stepCount; step > 0; step--) {
      for (const name of this.changes[step - 1].objects.toReversed()) {
        const before = this.getView(name, step - 1);
        if (before?.form === "room") return null;
        const currentView = this.getView(name, stepCount);
        const candidate = !currentView || isHeld(currentView) ? !isHeld(before) && before?.place?.[1] : name;
        if (candidate && (!robot.near || robot.near.includes(candidate))) return candidate;
      }
    }
    return null;
  }
}
