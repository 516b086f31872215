/** Drawing an image: an overview of the whole, and over it tiles as fine as the zoom needs. */

/** @import {Camera} from "./geometry.js" */
/** @import {Tile, OpenImage} from "./types.js" */
import { address, request } from "./api.js";
import { toImage } from "./geometry.js";
import { state, update } from "./state.js";

const TILE = 512;
const KEPT_PIXELS = 80e6;
/** Browsers make six requests at a time, and some must stay free for edits. */
const MOST_LOADING = 3;
/** From this zoom on, pixels are drawn as squares. */
const BLOCKY = 6;

/** @typedef {{bitmap: ImageBitmap, left: number, top: number, step: number}} Patch */
/** @typedef {{left: number, top: number, step: number, width?: number, height?: number, passing?: boolean}} Part */

/** By address, the least recently drawn first. @type {Map<string, Patch | null>} */
const patches = new Map();
/** @type {Map<string, Promise<void>>} */
const loading = new Map();
/** Stays on the screen while another contrast loads. */
let backdrop = /** @type {{key: string, patch: Patch} | null} */ (null);

/** @param {Tile & Partial<OpenImage>} image @param {Part} part */
function addressOf(image, part) {
  const { automatic, black, white } = state.contrast;
  const levels = automatic ? (image.automatic ?? [0, 1]) : [black, white];
  return address("picture", { key: image.key, ...part, black: levels[0], white: levels[1] });
}

/** @param {string} url @param {Part} part */
function load(url, { left, top, step }) {
  const known = loading.get(url);
  if (known || patches.has(url)) return known;
  const arrival = request(url)
    .then(async (reply) => ({ bitmap: await createImageBitmap(await reply.blob()), left, top, step }))
    .catch(() => null)
    .then((patch) => {
      loading.delete(url);
      patches.set(url, patch);
      if (!patch) setTimeout(() => patches.delete(url), 5000);
      let total = 0;
      for (const [old, kept] of [...patches].reverse()) {
        total += kept ? kept.bitmap.width * kept.bitmap.height : 0;
        if (total > KEPT_PIXELS) patches.delete(old);
      }
      update();
    });
  loading.set(url, arrival);
  return arrival;
}

/** A patch if it is here. Otherwise it is asked for, and the page is redrawn when it comes. @param {OpenImage} image @param {Part} part */
function patchOf(image, part) {
  const url = addressOf(image, part);
  const patch = patches.get(url);
  if (patch && patches.delete(url)) patches.set(url, patch);
  else if (loading.size < MOST_LOADING) load(url, part);
  return patch;
}

/** @param {OpenImage} image */
const overviewOf = (image) => ({ left: 0, top: 0, step: image.step });

/** Fetch an image's overview, so that it can be shown without a blank moment. @param {OpenImage} image */
export async function preload(image) {
  if (!image.problem) await load(addressOf(image, overviewOf(image)), overviewOf(image));
}

/** @param {CanvasRenderingContext2D} context @param {Camera} camera @param {Patch} patch */
export function drawPatch(context, { scale, x, y }, { bitmap, left, top, step }) {
  context.imageSmoothingEnabled = scale < BLOCKY;
  context.imageSmoothingQuality = scale * step < 0.7 ? "medium" : "low";
  const size = scale * step;
  context.drawImage(bitmap, (left - 0.5) * scale + x, (top - 0.5) * scale + y, bitmap.width * size, bitmap.height * size);
}

/** @param {CanvasRenderingContext2D} context @param {Camera} camera @param {OpenImage} image */
export function drawPicture(context, camera, image) {
  if (image.problem) return;
  const overview = patchOf(image, overviewOf(image));
  if (overview) backdrop = { key: image.key, patch: overview };
  if (backdrop?.key === image.key) drawPatch(context, camera, backdrop.patch);
  const step = 2 ** Math.max(0, Math.round(-Math.log2(camera.scale * devicePixelRatio)));
  if (step >= image.step || !overview || state.playing) return;
  const side = TILE * step;
  const [left, top] = toImage(camera, [0, 0]).map((value) => Math.max(0, Math.floor(value / side) * side));
  const [right, bottom] = toImage(camera, [context.canvas.clientWidth, context.canvas.clientHeight]);
  for (let y = top; y < Math.min(bottom + 1, image.size[1]); y += side) {
    for (let x = left; x < Math.min(right + 1, image.size[0]); x += side) {
      const patch = patchOf(image, { left: x, top: y, width: side, height: side, step });
      if (patch) drawPatch(context, camera, patch);
    }
  }
}

/** What a small canvas shows of an image, as one patch. @param {HTMLElement} canvas @param {Camera} camera @param {Tile} tile */
export async function thumbnail(canvas, camera, tile) {
  const step = Math.max(1, Math.floor(1 / (camera.scale * devicePixelRatio)));
  const [left, top] = toImage(camera, [0, 0]).map((value) => Math.max(0, Math.floor(value)));
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.ceil(side / camera.scale) + 2);
  const part = { left, top, width, height, step, passing: true };
  const url = addressOf(tile, part);
  await load(url, part);
  return patches.get(url);
}

export const isLoading = () => loading.size > 0;
