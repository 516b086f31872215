/** A labelled example beside the image, which shows where the next point belongs. */

/** @import {Camera} from "./geometry.js" */
/** @import {Patch} from "./picture.js" */
/** @import {Tile} from "./types.js" */
import { get } from "./api.js";
import { cleared, find, part, write } from "./dom.js";
import { bounds, framing } from "./geometry.js";
import { drawObject } from "./marks.js";
import { drawPatch, thumbnail } from "./picture.js";
import { highlighted, onUpdate, state, titleOf, update } from "./state.js";

const canvas = find("reference", HTMLCanvasElement);
let asked = /** @type {string | null | undefined} */ (null);
let example = /** @type {{tile: Tile, camera: Camera, patch?: Patch | null} | null} */ (null);

async function fetchExample() {
  const own = (asked = state.status?.reference);
  /** @type {Tile | null} */
  const tile = own ? await get("reference") : null;
  const box = tile && bounds(tile.objects);
  const camera = box && framing(canvas, box, 0.25);
  const patch = camera && tile.key ? await thumbnail(canvas, camera, tile) : null;
  if (own === asked) example = camera && { tile, camera, patch };
  update();
}

onUpdate(() => {
  if (state.screen !== "label") return;
  if (state.status && state.status.reference !== asked) fetchExample();
  const context = cleared(canvas);
  const marked = state.hovered || highlighted();
  part("no-reference").hidden = !!example;
  write("pointed", titleOf(marked));
  if (example?.patch) drawPatch(context, example.camera, example.patch);
  if (example) drawObject(context, example.camera, example.tile.objects[0], { radius: 2, marked });
});
