/** All that the page knows. Whatever alters it calls `update`, and the screen is then redrawn once. */

/** @import {Box, Instance, Schema, Status, OpenImage, XY} from "./types.js" */
/** @typedef {"point" | "landmark" | "line" | "curve" | "ruler" | "object"} Tool */

export const state = {
  screen: /** @type {"label" | "review"} */ ("label"),
  schema: /** @type {Schema} */ ({ landmarks: [], lines: [], given: false, revision: 0 }),
  status: /** @type {Status | null} */ (null),
  image: /** @type {OpenImage | null} */ (null),
  /** The index of the object that keys act on. */
  active: 0,
  /** The landmark that keys act on, and whether the user chose it rather than just placed it. */
  selected: "",
  chosen: false,
  tool: /** @type {Tool} */ ("point"),
  /** The active object as it would be if the drag ended now. */
  dragged: /** @type {Instance | null} */ (null),
  /** What a tool has gathered so far. */
  joining: /** @type {string[]} */ ([]),
  rulerEnds: /** @type {XY[]} */ ([]),
  box: /** @type {Box | null} */ (null),
  /** Where the pointer is on the image, and the landmark under it. */
  pointer: /** @type {XY | null} */ (null),
  hovered: "",
  shows: { marks: true, numbers: true, magnifier: true },
  contrast: { black: 0, white: 1, automatic: false },
  playing: false,
  /** How many edits are not yet on disk, and what keeps edits from being saved. */
  unsaved: 0,
  trouble: "",
  offline: false,
};

/** @type {(() => void)[]} */
const painters = [];
let due = false;

/** @param {() => void} painter */
export const onUpdate = (painter) => painters.push(painter);

/** @param {Partial<typeof state>} [changes] */
export function update(changes) {
  Object.assign(state, changes);
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    for (const painter of painters) painter();
  });
}

export const objects = () => state.image?.objects ?? [];

/** The objects as they are drawn, a drag included. */
export const shownObjects = () => objects().map((each, i) => (i === state.active && state.dragged) || each);

/** @returns {Instance} */
export const activeObject = () => objects()[state.active] ?? { points: {} };

/** The landmarks that an object still lacks. @param {Instance} object */
export const unplaced = (object) => state.schema.landmarks.filter(({ id }) => !object.points[id]).map(({ id }) => id);

/** How many objects fewer than the accepted images have. @param {Instance[]} list */
export const missing = (list) => Math.max((state.status?.usual ?? 0) - list.length, 0);

/** The landmark that the next click places, if any. */
export function wanted() {
  const lacking = unplaced(activeObject());
  return lacking.includes(state.selected) ? state.selected : lacking.at(0);
}

/** The landmark that the list and the reference picture point at. */
export const highlighted = () => (state.chosen ? state.selected : (wanted() ?? state.selected));

/** A landmark's number and name. @param {string} id */
export function titleOf(id) {
  const index = state.schema.landmarks.findIndex((landmark) => landmark.id === id);
  return index < 0 ? "" : `${index + 1} (${state.schema.landmarks[index].name})`;
}

/** Until the first image is accepted, clicks make new landmarks, unless those were given. @returns {Tool} */
export const usualTool = () => (state.schema.given ? "point" : "landmark");

/** @param {Tool} [tool] */
export function takeTool(tool = usualTool()) {
  update({ tool, joining: [], rulerEnds: [], box: null });
}
