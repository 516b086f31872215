/**
 * Edits reach the server one at a time and in order, and can be undone.
 *
 * While an edit cannot be saved the page takes no more, so a full disk or a dead server costs that one at most.
 */

/** @import {Edit, ImageRecord, Instance, Tile} from "./types.js" */
import { Failure, post } from "./api.js";
import { sleep, tell } from "./dom.js";
import { state, update } from "./state.js";

const CONFLICT = 409;
const RETRY_MS = 1000;

/**
 * @typedef {object} Side What an edit started from, or led to.
 * @property {Edit} edit
 * @property {{key: string, objects: Instance[]} | null} shown
 * @typedef {{before: Side, after: Side, kind: string}} Step
 */

export const history = { done: /** @type {Step[]} */ ([]), undone: /** @type {Step[]} */ ([]) };
/** The revision of each record, and under "" the landmarks', as this page last saved it. @type {Map<string, number>} */
const revisions = new Map();
let queue = Promise.resolve();
let recover = async () => {};

/** @param {() => Promise<void>} reload Called when the page no longer agrees with the server. */
export const onConflict = (reload) => (recover = reload);

/** Run a task after those before it. @param {() => unknown} task */
export function inTurn(task) {
  queue = queue.then(async () => {
    try {
      await task();
    } catch (error) {
      if (error instanceof Failure) tell(error.message);
      else reportError(error);
    }
  });
  return queue;
}

/** Run a user's edit in its turn, unless another image is open by then: nothing unseen is edited. @param {() => unknown} task */
export function act(task) {
  const key = state.image?.key;
  if (state.trouble || state.offline) return queue;
  update({ unsaved: state.unsaved + 1, playing: false });
  return inTurn(() => state.image?.key === key && task()).then(() => update({ unsaved: state.unsaved - 1 }));
}

/** Note a revision that came from the server. Undoing past another tab's edit would erase it. @param {string} key @param {number} revision */
export function noteRevision(key, revision) {
  if ((revisions.get(key) ?? revision) !== revision) history.done.length = history.undone.length = 0;
  revisions.set(key, revision);
}

/** @param {Edit} edit @returns {Promise<boolean>} Whether it was saved. */
async function send({ schema, records }) {
  const current = Object.entries(records).map(([key, record]) => [key, { ...record, revision: revisions.get(key) }]);
  const edit = { schema: schema && { ...schema, revision: revisions.get("") }, records: Object.fromEntries(current) };
  for (;;) {
    try {
      const { revision } = await post("edit", edit);
      for (const key of [...Object.keys(records), ...(schema ? [""] : [])]) revisions.set(key, revision);
      if (schema) state.schema = { ...state.schema, revision };
      if (state.image && state.image.key in records) state.image.record = { ...state.image.record, revision };
      update({ trouble: "" });
      return true;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      if (error.gone || error.status >= 500) {
        update({ trouble: error.message, offline: error.gone });
        await sleep(RETRY_MS);
        continue;
      }
      tell(error.status === CONFLICT ? "This was changed in another tab or program. It now shows that version." : error.message);
      update({ trouble: "" });
      await recover();
      return false;
    }
  }
}

/** Put one side of a step on the screen, if its image is open. @param {Side} side */
function show({ edit, shown }) {
  const { image } = state;
  if (edit.schema) state.schema = edit.schema;
  if (image && image.key in edit.records) image.record = edit.records[image.key];
  if (image && shown?.key === image.key) image.objects = shown.objects;
  update({ active: Math.max(0, Math.min(state.active, (image?.objects.length ?? 0) - 1)) });
}

/** @param {Step} step */
async function take(step) {
  show(step.after);
  if (!(await send(step.after.edit))) return false;
  const last = history.done.at(-1);
  if (step.kind && last?.kind === step.kind) last.after = step.after;
  else history.done.push(step);
  history.undone.length = 0;
  return true;
}

/**
 * Show and save a change to the open image, the landmarks or both.
 * @param {{record?: ImageRecord, objects?: Instance[], schema?: Edit["schema"]}} change
 * @param {string} kind Changes of one kind in a row are undone together.
 */
export async function commit({ record, objects, schema }, kind = "") {
  if (!state.image) return false;
  const { key } = state.image;
  /** @type {(record: ImageRecord | undefined, objects: Instance[], schema: Edit["schema"]) => Side} */
  const side = (record, objects, schema) => ({
    edit: { schema, records: record ? { [key]: record } : {} },
    shown: record ? { key, objects } : null,
  });
  const before = side(record && state.image.record, state.image.objects, schema && state.schema);
  return take({ before, after: side(record, objects ?? state.image.objects, schema), kind });
}

/** Save new records for many images as one step. @param {Tile[]} tiles @param {(tile: Tile) => ImageRecord} change */
export function commitAll(tiles, change) {
  for (const { key, record } of tiles) noteRevision(key, record.revision);
  const [before, after] = [(/** @type {Tile} */ tile) => tile.record, change].map((recordOf) => ({
    edit: { records: Object.fromEntries(tiles.map((tile) => [tile.key, recordOf(tile)])) },
    shown: null,
  }));
  return take({ before, after, kind: "" });
}

/**
 * Undo or redo one step.
 * @param {boolean} back
 * @param {(key: string) => Promise<unknown>} open Called first if the step is about another image.
 */
export async function travel(back, open) {
  const [from, to] = back ? [history.done, history.undone] : [history.undone, history.done];
  const key = from.at(-1)?.before.shown?.key;
  if (key && key !== state.image?.key) await open(key);
  const step = from.pop();
  if (!step) return tell(`There is nothing to ${back ? "undo" : "redo"}.`);
  const side = back ? step.before : step.after;
  show(side);
  if (await send(side.edit)) to.push({ ...step, kind: "" });
}

addEventListener("beforeunload", (event) => state.unsaved && event.preventDefault());
