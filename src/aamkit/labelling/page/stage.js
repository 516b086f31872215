/** The large canvas, its zoom, and the magnifier. */

/** @import {Camera} from "./geometry.js" */
/** @import {Box, OpenImage, XY} from "./types.js" */
import { cleared, find } from "./dom.js";
import { bounds, centred, distance, framing, toCanvas, toImage, wholeImage } from "./geometry.js";
import { HIGHLIGHT, caption, drawObject, ring, stroke, trace } from "./marks.js";
import { drawPicture } from "./picture.js";
import { activeObject, missing, objects, onUpdate, shownObjects, state, update, wanted } from "./state.js";

const MOST_ZOOM = 64;
/** The magnifier enlarges so many times, up to a zoom beyond which it shows nothing new. */
const [MAGNIFICATION, MOST_MAGNIFIED] = [3, 14];
const [NEGATIVE, RULER] = ["#ff6b61", "#ffe14d"];

export const canvas = find("stage", HTMLCanvasElement);
const magnifier = find("magnifier", HTMLCanvasElement);
/** @type {Camera} */
export const camera = { scale: 1, x: 0, y: 0 };
/** Whether a new image opens zoomed to its objects. It is the choice that the user made last. */
let closeUp = true;
let moved = false;

/** @param {OpenImage} image */
const whole = (image) => framing(canvas, wholeImage(image.size), 0.03);

/** Show the objects, or the whole image if one may be missing. */
export function frame(close = closeUp) {
  [closeUp, moved] = [close, false];
  if (!state.image || !canvas.clientWidth) return;
  const placed = objects().filter((object) => state.schema.landmarks.every(({ id }) => object.points[id]));
  const box = close && state.schema.given && !missing(placed) && bounds(placed);
  const near = box && framing(canvas, box, 0.55);
  Object.assign(camera, near && near.scale > whole(state.image).scale ? near : whole(state.image));
  update();
}

/** Frame the image again, unless the user has zoomed or panned it. */
export function reframe() {
  if (!moved) frame();
}

/** @param {number} factor @param {XY} about A place on the canvas. */
export function zoom(factor, about = [canvas.clientWidth / 2, canvas.clientHeight / 2]) {
  if (!state.image) return;
  const [x, y] = toImage(camera, about);
  const least = whole(state.image).scale / 3;
  camera.scale = Math.max(least, Math.min(camera.scale * factor, MOST_ZOOM));
  pan(about[0] - x * camera.scale - camera.x, about[1] - y * camera.scale - camera.y);
}

/** @param {number} dx @param {number} dy */
export function pan(dx, dy) {
  [camera.x, camera.y, moved] = [camera.x + dx, camera.y + dy, true];
  update();
}

/** Bring a point into sight. @param {XY} point */
export function reveal(point) {
  const [x, y] = toCanvas(camera, point);
  if (Math.min(x, y, canvas.clientWidth - x, canvas.clientHeight - y) > 20) return;
  pan(canvas.clientWidth / 2 - x, canvas.clientHeight / 2 - y);
}

/** @param {CanvasRenderingContext2D} context @param {Box} box @param {string} colour @param {string} text */
function drawBox(context, [left, top, width, height], colour, text) {
  const [x, y] = toCanvas(camera, [left, top]);
  context.beginPath();
  context.rect(x, y, width * camera.scale, height * camera.scale);
  context.setLineDash([6, 5]);
  stroke(context, colour, 1);
  context.setLineDash([]);
  caption(context, text, [x, y - 5], colour);
}

/** @param {CanvasRenderingContext2D} context @param {XY[]} points @param {string} colour @param {string} text */
function drawPath(context, points, colour, text = "") {
  const places = points.map((point) => toCanvas(camera, point));
  context.beginPath();
  trace(context, places, 6);
  stroke(context, colour);
  for (const place of places) ring(context, place, 5, colour);
  if (text) caption(context, text, [places[0][0] + 8, places[0][1] - 8], colour);
}

/** @param {CanvasRenderingContext2D} context @param {OpenImage} image */
function drawMarks(context, { record }) {
  for (const box of record.negatives) drawBox(context, box, NEGATIVE, "not this");
  shownObjects().forEach((object, i) => {
    const active = i === state.active;
    const marked = active ? state.selected : "";
    context.globalAlpha = active ? 1 : 0.8;
    drawObject(context, camera, object, { numbers: active && state.shows.numbers, marked, named: active ? state.hovered : "" });
    const box = bounds([object]);
    const title = object.individual ? `Individual ${object.individual}` : object.tracked && objects().length > 1 && `Track ${object.tracked[2]}`;
    if (!box || !title) return;
    const [x, y] = toCanvas(camera, [box[0] + box[2] / 2, box[1] + box[3]]);
    context.textAlign = "center";
    caption(context, title, [x, y + 24], active ? HIGHLIGHT : "#ffffff");
    context.textAlign = "start";
  });
  context.globalAlpha = 1;
  const loose = state.pointer ? [state.pointer] : [];
  const joined = state.joining.map((id) => activeObject().points[id]?.at).filter((at) => !!at);
  if (joined.length) drawPath(context, [...joined, ...loose], HIGHLIGHT);
  if (state.rulerEnds.length) drawPath(context, [...state.rulerEnds, ...loose].slice(0, 2), RULER);
  else if (record.ruler) drawPath(context, record.ruler.ends, RULER, `${record.ruler.length} ${record.ruler.unit}`);
  if (state.box) drawBox(context, state.box, HIGHLIGHT, "");
}

/** Put the magnifier in the corner where it covers the fewest points, and never under the pointer. @param {XY} focus */
function placeMagnifier(focus) {
  const radius = magnifier.clientWidth / 2;
  const [xs, ys] = [canvas.clientWidth, canvas.clientHeight].map((side) => [radius + 10, side - radius - 10]);
  const points = objects().flatMap((object) => Object.values(object.points).flatMap(({ at }) => (at ? [at] : [])));
  /** @param {XY} corner */
  const cost = (corner) =>
    points.filter((point) => distance(toCanvas(camera, point), corner) < radius + 10).length +
    (distance(toCanvas(camera, focus), corner) < radius + 60 ? Infinity : 0);
  const corners = ys.flatMap((y) => xs.toReversed().map((x) => /** @type {XY} */ ([x, y])));
  const [x, y] = corners.reduce((best, corner) => (cost(corner) < cost(best) ? corner : best));
  magnifier.style.translate = `${x - radius}px ${y - radius}px`;
}

/** It shows where a click would land, or else the point that is under the pointer or selected. @param {OpenImage} image */
function drawMagnifier(image) {
  const aiming = state.dragged || state.hovered || state.tool !== "point" || wanted();
  const focus = (aiming && state.pointer) || activeObject().points[state.selected]?.at;
  const useless = state.playing || !!image.problem || camera.scale > MOST_MAGNIFIED;
  magnifier.hidden = !focus || !state.shows.magnifier || useless;
  if (!focus || magnifier.hidden) return;
  placeMagnifier(focus);
  const context = cleared(magnifier);
  const near = centred(magnifier, focus, Math.min(Math.max(camera.scale * MAGNIFICATION, 1), MOST_MAGNIFIED));
  drawPicture(context, near, image);
  for (const object of state.shows.marks ? shownObjects() : []) drawObject(context, near, object, { lines: false });
  const middle = magnifier.clientWidth / 2;
  context.beginPath();
  for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
    trace(context, [10, 26].map((far) => [middle + far * dx, middle + far * dy]), 0);
  }
  stroke(context, HIGHLIGHT, 1);
}

onUpdate(() => {
  if (state.screen !== "label") return;
  const context = cleared(canvas);
  if (!state.image) return;
  drawPicture(context, camera, state.image);
  if (state.shows.marks) drawMarks(context, state.image);
  drawMagnifier(state.image);
  const placing = state.tool !== "point" || !state.hovered;
  canvas.style.cursor = state.dragged ? "none" : placing ? "crosshair" : "pointer";
  Object.assign(canvas.dataset, { key: state.image.key, camera: JSON.stringify(camera) }); // For tests to aim by.
});

new ResizeObserver(() => {
  reframe();
  update();
}).observe(canvas);
