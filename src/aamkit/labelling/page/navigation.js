/** Which image is open, and keeping it in step with the server. */

/** @import {Query} from "./api.js" */
/** @import {Status, OpenImage} from "./types.js" */
import { Failure, get } from "./api.js";
import { sleep, tell } from "./dom.js";
import { preload } from "./picture.js";
import { inTurn, noteRevision, onConflict } from "./saving.js";
import { frame, reframe } from "./stage.js";
import { state, takeTool, update } from "./state.js";

const POLL_MS = 350;

/** The images that were opened, for going back. @type {string[]} */
const visited = [];
/** The rest of a list in the gallery, which comes before the server's own choice. @type {string[]} */
let planned = [];
let finished = () => {};

/** @param {() => void} callback Called when no image is left to offer. */
export const onFinished = (callback) => (finished = callback);

/** @param {OpenImage} image @param {boolean} steady Keep the zoom, as between the frames of a video. */
async function present(image, steady) {
  await preload(image);
  const same = image.key === state.image?.key;
  noteRevision(image.key, image.record.revision);
  if (!same && !steady && state.image) visited.push(state.image.key);
  update({ image, active: same ? Math.max(0, Math.min(state.active, image.objects.length - 1)) : 0, dragged: null });
  if (same) return;
  update({ selected: "", chosen: false, hovered: "" });
  takeTool();
  if (!steady) frame();
  if (!state.playing) window.history.replaceState(null, "", `#${encodeURIComponent(image.key)}`);
}

/** @param {string} key @param {Query} [query] */
export async function open(key, query = {}, steady = false) {
  await present(await get("image", { key, ...query }), steady);
}

/** Open one image of a list, and go on through the rest of it. @param {string[]} keys */
export async function openList([key, ...rest]) {
  planned = rest;
  update({ screen: "label" });
  await open(key);
  requestAnimationFrame(() => frame());
}

/** @returns {Promise<OpenImage | null>} */
async function fetchNext() {
  const image = await (planned.length ? get("image", { key: planned[0] }) : get("next", { after: state.image?.key ?? "" }));
  if (image) await preload(image);
  return image;
}

/**
 * Open the image that teaches the model most.
 * @param {Promise<boolean> | boolean} saved An edit under way. The image is fetched meanwhile, and opens only if that succeeds.
 */
export async function openNext(saved = true) {
  const [coming] = await Promise.allSettled([fetchNext(), saved]);
  if (!(await saved)) return;
  const image = coming.status === "fulfilled" ? coming.value : await fetchNext();
  planned.shift();
  return image ? present(image, false) : finished();
}

export async function goBack() {
  const key = visited.pop();
  if (!key) return tell("This is the first image that you opened.");
  await open(key);
  visited.pop();
}

/** The image or frame beside this one, in the order of the files. @param {number} by */
export async function openNeighbour(by) {
  if (state.image) await open(state.image.key, { by }, !!state.image.video);
}

async function loadSchema() {
  const schema = await get("schema");
  noteRevision("", schema.revision);
  update({ schema });
}

/** Take the landmarks and the open image from the server again. */
export async function reload() {
  await loadSchema();
  if (state.image) await open(state.image.key);
}

/** Take in edits from elsewhere, and the first proposals. Points that are on the screen never move by themselves. @param {Status} status @param {string} key */
async function catchUp(status, key) {
  const { image } = state;
  if (!image || image.key !== key || state.dragged) return;
  if (status.schema > state.schema.revision || status.revision > image.record.revision) return reload();
  const bare = !image.objects.length && !image.record.draft && !image.record.accepted;
  if (bare && status.model.version > image.model && !image.problem) {
    /** @type {OpenImage} */
    const fresh = await get("image", { key });
    if (state.unsaved) return; // A click came first.
    await present(fresh, true);
    reframe();
  }
}

export async function refreshStatus() {
  const key = state.image?.key ?? "";
  try {
    /** @type {Status} */
    const status = await get("status", { key });
    if (state.offline || JSON.stringify(status) !== JSON.stringify(state.status)) update({ status, offline: false });
    if (!state.unsaved) inTurn(() => catchUp(status, key));
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    update({ offline: error.gone });
  }
}

/** Open the image that the address names, as after a reload, or else the next one. Then follow the server. */
export async function start() {
  onConflict(reload);
  await inTurn(async () => {
    await loadSchema();
    await open(decodeURIComponent(location.hash.slice(1))).catch(() => openNext());
  });
  for (;;) {
    await refreshStatus();
    await sleep(POLL_MS);
  }
}
