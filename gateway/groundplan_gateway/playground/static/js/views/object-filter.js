// Selects the objects to draw in a large scene: all that are relevant to the plan, and a sample for each room.

const SMALL_SCENE_SIZE = 30;
const INITIAL_LIMIT = 7;
const LIMIT_INCREMENT = 100;
const MAX_MATCHES = 100;
const MAX_OTHER_ROOMS = 12;
const CATEGORY_PRIORITY = ["seat", "surface", "container", "device", "item", "fixture", "structure"];

const normalizeName = (text) => text.toLowerCase().replace(/[\s_]/g, "");

/** The visible subset of the objects in a `StateHistory`. */
export class ObjectFilter {
  #history;
  #aliases;
  #otherNamesByArea = new Map();
  #limitsByArea = new Map();

  constructor(history, referencedNames, aliases) {
    this.#aliases = new Map(Object.entries(aliases));
    this.#history = history;
    const getDistinctViews = (name) =>
      new Set(history.getViews(name).map(({ place, states }) => `${place} ${states}`));
    const changingNames = history.objectNames.filter(
      (name) => getDistinctViews(name).size > 1 || !history.getView(name, 0),
    );
    this.relevant = this.#addAncestors([...referencedNames, ...changingNames, history.robot]);
    const getRank = (name) => {
      const { form, place } = history.getInitialView(name);
      return CATEGORY_PRIORITY.indexOf(form) + (place ? CATEGORY_PRIORITY.length : 0);
    };
    for (const name of history.objectNames
      .filter((candidate) => !this.relevant.has(candidate))
      .sort((a, b) => getRank(a) - getRank(b))) {
      const area = history.getArea(history.getInitialView(name), 0);
      if (!this.#otherNamesByArea.has(area)) this.#otherNamesByArea.set(area, []);
      this.#otherNamesByArea.get(area).push(name);
    }
    for (const [area, names] of this.#otherNamesByArea)
      this.#otherNamesByArea.set(area, this.#sortDistinctKindsFirst(names));
  }

  expandArea(area) {
    this.#limitsByArea.set(area, this.#getLimit(area) + LIMIT_INCREMENT);
  }

  /** Return the objects to draw for the search `query`, and the areas with their counts of hidden objects. */
  select(query) {
    const history = this.#history;
    const isMatch = (name) =>
      [name, ...(this.#aliases.get(history.getInitialView(name).kind) ?? [])].some((text) =>
        normalizeName(text).includes(normalizeName(query)),
      );
    const matches = query ? history.objectNames.filter(isMatch) : [];
    const found = new Set(matches.slice(0, MAX_MATCHES));
    const getAreas = (name) => {
      if (history.getInitialView(name)?.form === "room") return [name];
      const rootViews = history
        .getViews(name)
        .filter((view) => !view.place && (view.room || name !== history.robot));
      return rootViews.map((view) => view.room ?? null);
    };
    const relevantAreas = new Set(
      [...this.#addAncestors(found), ...getAreas(history.robot), ...this.relevant].flatMap(getAreas),
    );
    const otherAreas = [...new Set([...history.rooms, ...this.#otherNamesByArea.keys()])].filter(
      (area) => !relevantAreas.has(area),
    );
    const areas = [...relevantAreas, ...otherAreas.slice(0, MAX_OTHER_ROOMS)];
    const extras = areas.flatMap(
      (area) => this.#otherNamesByArea.get(area)?.slice(0, this.#getLimit(area)) ?? [],
    );
    const shown = this.#addAncestors([...this.relevant, ...found, ...extras]);
    const countHidden = (area) =>
      this.#otherNamesByArea.get(area)?.filter((name) => !shown.has(name)).length ?? 0;
    return {
      found,
      shown,
      areas: areas.map((area) => ({
        area,
        isRelevant: relevantAreas.has(area),
        hiddenCount: countHidden(area),
      })),
      hiddenRoomCount: Math.max(0, otherAreas.length - MAX_OTHER_ROOMS),
    };
  }

  #getLimit(area) {
    return (
      this.#limitsByArea.get(area) ??
      (this.#history.objectNames.length <= SMALL_SCENE_SIZE ? SMALL_SCENE_SIZE : INITIAL_LIMIT)
    );
  }

  #sortDistinctKindsFirst(names) {
    const firstByKind = new Map(
      names.toReversed().map((name) => [this.#history.getInitialView(name).kind, name]),
    );
    const leading = new Set(firstByKind.values());
    return [...names.filter((name) => leading.has(name)), ...names.filter((name) => !leading.has(name))];
  }

  #addAncestors(names) {
    const closure = new Set(names);
    for (const name of closure) {
      for (const { place } of this.#history.getViews(name)) if (place) closure.add(place[1]);
    }
    return closure;
  }
}
