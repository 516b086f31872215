/** What can be done to the points and objects of the open image. */

/** @import {Box, ImageRecord, Instance, Point, Schema, XY} from "./types.js" */
import { post } from "./api.js";
import { tell } from "./dom.js";
import { bounds } from "./geometry.js";
import { openNext } from "./navigation.js";
import { act, commit } from "./saving.js";
import { reveal } from "./stage.js";
import { activeObject, highlighted, objects, state, takeTool, titleOf, unplaced, update, wanted } from "./state.js";

/** @param {Instance} object @param {string} id @param {Point | null} point @returns {Instance} */
export function withPoint(object, id, point) {
  const { [id]: old, ...others } = object.points;
  return { ...object, points: point ? { ...others, [id]: { ...old, likelihood: null, ...point } } : others };
}

/** @param {XY} at @returns {Point} */
export const pinned = ([x, y]) => ({ at: [Math.round(x * 100) / 100, Math.round(y * 100) / 100], state: "pinned" });

/** @param {Instance} object */
const hasProposals = (object) => state.schema.landmarks.some(({ id }) => object.points[id]?.state === "proposed");

/**
 * The object with the model's proposals for all points that are not pinned. Without a model it stays as it is.
 * @param {Instance} object
 * @param {{move?: "mirror" | "turn", box?: Box}} [how]
 * @returns {Promise<Instance>}
 */
export async function refitted(object, how) {
  if (!how && !hasProposals(object) && !unplaced(object).length) return object;
  return post("refit", { key: state.image?.key, object, ...how }).catch(() => object); // The pin is saved regardless.
}

/**
 * Save the image's objects. A correction by hand to an accepted image counts at once; all else is a draft.
 * @param {Instance[]} list
 * @param {{schema?: Schema, more?: Partial<ImageRecord>, kind?: string}} [options]
 */
export function saveObjects(list, { schema, more, kind } = {}) {
  if (!state.image || state.image.problem) return;
  const { record } = state.image;
  const settled = record.accepted && !record.draft && list.length <= record.accepted.length && !list.some(hasProposals);
  const change = settled ? { accepted: list } : { draft: list, skipped: false };
  return commit({ record: { ...record, ...change, ...more }, objects: list, schema }, kind);
}

/** The objects with the active one replaced. @param {Instance} object */
export const withActive = (object, index = state.active) => objects().toSpliced(index, 1, object);

/** Set one point of an object, and fit the rest again. @param {string} id @param {Point | null} point */
async function setPoint(id, point, index = state.active, kind = "") {
  const object = await refitted(withPoint(objects()[index] ?? { points: {} }, id, point));
  return saveObjects(withActive(object, index), { kind });
}

/** End a drag, or pin a point where it is. @param {string} id @param {XY} at */
export function pin(id, at) {
  const { active, dragged } = state;
  return act(() => setPoint(id, pinned(at), active)).then(() => state.dragged === dragged && update({ dragged: null }));
}

/** Place the next landmark that the active object lacks. @param {XY} at */
export const placeNext = (at) =>
  act(() => {
    const id = wanted();
    if (!id) return undefined;
    update({ selected: id, chosen: false });
    return setPoint(id, pinned(at));
  });

/** @param {number} dx @param {number} dy */
export const nudge = (dx, dy) =>
  act(() => {
    const id = state.selected;
    const at = activeObject().points[id]?.at;
    if (!at) return tell("Click a point first, or step to one with N.");
    update({ pointer: null });
    return setPoint(id, pinned([at[0] + dx, at[1] + dy]), state.active, `nudge ${state.image?.key} ${state.active} ${id}`);
  });

export const toggleHidden = () =>
  act(() => {
    const id = highlighted();
    if (!id) return tell("Click a point first, or step to one with N.");
    const point = activeObject().points[id];
    if (!point) update({ chosen: false });
    if (point?.state === "hidden") return setPoint(id, point.at && pinned(point.at));
    return setPoint(id, { at: point?.at ?? null, state: "hidden" });
  });

/** Mark as not visible every proposal that is more likely wrong than right. */
export const hideUnlikely = () =>
  act(() => {
    const { points } = activeObject();
    const ids = state.schema.landmarks.map(({ id }) => id).filter((id) => points[id]?.state === "proposed" && (points[id].likelihood ?? 0) < 0.5);
    if (!ids.length) return tell("No proposal has a likelihood under 50 %.");
    return saveObjects(withActive(ids.reduce((object, id) => withPoint(object, id, { at: points[id].at, state: "hidden" }), activeObject())));
  });

/** Say which individual the active object is, or take that back. Another that had the name gets this one's. @param {number} number */
export const nameIndividual = (number) =>
  act(() => {
    const name = state.status?.individuals.filter((each) => !/^\d$/.test(each))[number - 1] ?? `${number}`;
    const old = activeObject().individual ?? null;
    const renamed = objects().map((object, index) => {
      if (index === state.active) return { ...object, individual: old === name ? null : name };
      return object.individual === name ? { ...object, individual: old } : object;
    });
    return renamed.length && saveObjects(renamed);
  });

export const unpin = () =>
  act(() => {
    const at = activeObject().points[state.selected]?.at;
    return at && setPoint(state.selected, state.status?.model.version ? { at, state: "proposed" } : null);
  });

/** @param {string} id */
export function select(id) {
  const at = activeObject().points[id]?.at;
  update({ selected: id, chosen: true, pointer: null });
  if (at) reveal(at);
}

/** @param {number} by */
export function selectNext(by) {
  const ids = state.schema.landmarks.map(({ id }) => id);
  const index = ids.indexOf(highlighted());
  select(ids.at(index < 0 ? Math.min(by, 0) : (index + by) % ids.length) ?? "");
}

/** Select the least likely proposal, or the one after it. */
export function selectWorst() {
  const { points } = activeObject();
  const ids = state.schema.landmarks.map(({ id }) => id).filter((id) => points[id]?.state === "proposed");
  ids.sort((a, b) => (points[a].likelihood ?? 0) - (points[b].likelihood ?? 0));
  if (ids.length) select(ids[(ids.indexOf(state.selected) + 1) % ids.length]);
}

/** @param {{move?: "mirror" | "turn"}} how */
export const refit = (how) =>
  act(async () => objects().length && saveObjects(withActive(await refitted(activeObject(), how))));

/** Add an object: the model's fit in a box, or one whose first landmark is at a point. @param {Box | XY} place */
export const addObject = (place) =>
  act(async () => {
    const first = state.schema.landmarks.at(0);
    takeTool("point");
    if (!first) return takeTool();
    const blank = { points: {} };
    const object = place.length === 4 ? await refitted(blank, { box: place }) : withPoint(blank, first.id, pinned(place));
    update({ active: objects().length, selected: "", chosen: false });
    return saveObjects([...objects(), object]);
  });

/** Remove the active object. A false find is also kept as something that the model should not find. @param {boolean} falseFind */
export const removeObject = (falseFind) =>
  act(() => {
    const [box, negatives] = [bounds([activeObject()]), state.image?.record.negatives ?? []];
    const more = falseFind && box?.[2] && box[3] ? { negatives: [...negatives, box] } : {};
    update({ selected: "", chosen: false });
    return objects().length && saveObjects(objects().toSpliced(state.active, 1), { more });
  });

/** @param {Partial<ImageRecord>} change */
export const changeRecord = (change) => state.image && commit({ record: { ...state.image.record, ...change } });

/** Objects as a person has accepted them. @param {Instance[]} list @returns {Instance[]} */
export function confirmed(list) {
  const known = state.schema.landmarks.map(({ id }) => id);
  return list
    .filter((object) => Object.values(object.points).some((point) => point.at && point.state !== "hidden"))
    .map((object) => {
      const points = { ...object.points };
      for (const id of known) if (points[id]?.state === "proposed") points[id] = { ...points[id], state: "pinned" };
      return { ...object, points };
    });
}

export const accept = () =>
  act(async () => {
    if (!state.image) return;
    const { record } = state.image;
    const list = confirmed(objects());
    if (!list.length && !record.draft && !record.accepted) return tell("Place the points first, or skip this image with S.");
    if (state.schema.landmarks.length < 2) return tell("An object needs two landmarks or more.");
    const unfinished = objects().findIndex((object) => confirmed([object]).length && unplaced(object).length);
    if (unfinished >= 0) {
      takeTool("point");
      update({ active: unfinished, chosen: false });
      return tell(`Landmark ${titleOf(wanted() ?? "")} is not placed. Click it, or press H if it cannot be seen.`);
    }
    const schema = state.schema.given ? undefined : { ...state.schema, given: true };
    const accepted = { ...record, accepted: list, draft: null, skipped: false };
    await openNext(commit({ record: accepted, objects: list, schema }));
    takeTool();
  });

/** Pass over the image for good. One that is accepted keeps its labels. */
export const skip = () =>
  act(async () => {
    if (state.image?.record.accepted || (await changeRecord({ skipped: true }))) await openNext();
  });

/** Take the image out of the labels, and keep its points as a draft. */
export const withdraw = () => act(() => state.image?.record.accepted && changeRecord({ accepted: null, draft: objects() }));
