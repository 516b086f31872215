/** Drawing landmarks and their lines. Marks are hollow and lines stop short of them, so no point hides its pixel. */

/** @import {Camera} from "./geometry.js" */
/** @import {Instance, Point, XY} from "./types.js" */
import { distance, toCanvas } from "./geometry.js";
import { state } from "./state.js";

const SHADOW = "rgb(0 0 0 / 75%)";
export const HIGHLIGHT = "#4de4ff";

/** Blue if placed by hand; otherwise from magenta through yellow to green as the likelihood rises. @param {Point} point */
export function colourOf({ state: kind, likelihood }) {
  if (kind !== "proposed") return kind === "pinned" ? "#70a8ff" : "#a5adb8";
  return `hsl(${-40 + 190 * (likelihood ?? 0) ** 2} 100% 58%)`;
}

/** Stroke the current path over a dark edge, so that it shows on any ground. @param {CanvasRenderingContext2D} context @param {string} colour */
export function stroke(context, colour, width = 1.5) {
  Object.assign(context, { strokeStyle: SHADOW, lineWidth: width + 1.5 }).stroke();
  Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke();
}

/** @param {CanvasRenderingContext2D} context @param {string} text @param {XY} at @param {string} colour */
export function caption(context, text, [x, y], colour) {
  Object.assign(context, { font: "600 11px system-ui", lineJoin: "round", lineWidth: 3, strokeStyle: SHADOW });
  context.strokeText(text, x, y);
  context.fillStyle = colour;
  context.fillText(text, x, y);
}

/** @param {CanvasRenderingContext2D} context @param {XY} at @param {number} radius @param {string} colour */
export function ring(context, [x, y], radius, colour) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  stroke(context, colour);
}

/** Add a line through points to the path, with a gap round each. @param {CanvasRenderingContext2D} context @param {(XY | undefined)[]} points @param {number} gap */
export function trace(context, points, gap) {
  points.forEach((b, i) => {
    const a = points[i - 1];
    if (!a || !b || distance(a, b) <= 2 * gap) return;
    const [dx, dy] = [0, 1].map((axis) => ((b[axis] - a[axis]) * gap) / distance(a, b));
    context.moveTo(a[0] + dx, a[1] + dy);
    context.lineTo(b[0] - dx, b[1] - dy);
  });
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Camera} camera
 * @param {Instance} object
 * @param {{radius?: number, numbers?: boolean, lines?: boolean, marked?: string, named?: string}} style
 */
export function drawObject(context, camera, object, { radius = 4.5, numbers, lines = true, marked, named }) {
  const { landmarks } = state.schema;
  /** @type {Map<string, XY>} */
  const places = new Map();
  for (const { id } of landmarks) {
    const at = object.points[id]?.at;
    if (at) places.set(id, toCanvas(camera, at));
  }
  for (const { ids, closed, curve } of lines ? state.schema.lines : []) {
    const run = closed ? [...ids, ids[0]] : ids;
    context.beginPath();
    trace(context, run.map((id) => (object.points[id]?.state === "hidden" ? undefined : places.get(id))), radius + 2);
    Object.assign(context, { strokeStyle: "rgb(0 0 0 / 30%)", lineWidth: 2.5 }).stroke();
    Object.assign(context, { strokeStyle: curve ? "#ffd9a0cc" : "#ffffffaa", lineWidth: 1 }).stroke();
  }
  const taken = [...places.values()].map(([x, y]) => ({ x, y, half: radius }));
  landmarks.forEach(({ id, name }, index) => {
    const [at, point] = [places.get(id), object.points[id]];
    if (!at) return;
    const [x, y] = at;
    if (point.state === "proposed") ring(context, at, radius, colourOf(point));
    else {
      context.beginPath();
      if (point.state === "pinned") context.rect(x - radius * 0.85, y - radius * 0.85, radius * 1.7, radius * 1.7);
      else for (const side of [-1, 1]) trace(context, [[x - 4, y - 4 * side], [x + 4, y + 4 * side]], 0);
      stroke(context, colourOf(point));
    }
    if (id === marked) ring(context, at, radius + 5, HIGHLIGHT);
    if (id === named || id === marked) {
      caption(context, `${index + 1}${id === named ? ` ${name}` : ""}`, [x + radius + 6, y - radius - 4], HIGHLIGHT);
    } else if (numbers) {
      // A number takes the first corner of its mark at which it covers no point and no other number.
      const half = 3.5 * `${index + 1}`.length;
      const corners = [[1, -1], [-1, -1], [1, 1], [-1, 1]].map(([u, v]) => [x + u * (radius + half + 1), y + v * (radius + 6)]);
      const middle = corners.find(([u, v]) => taken.every((box) => Math.abs(box.x - u) > box.half + half || Math.abs(box.y - v) > 10));
      if (!middle) return;
      taken.push({ x: middle[0], y: middle[1], half });
      caption(context, `${index + 1}`, [middle[0] - half, middle[1] + 4], colourOf(point));
    }
  });
}
